model: HuggingFaceTB/SmolLM2-135M-Instruct
window: 512
chunk: 256
