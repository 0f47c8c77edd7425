model: HuggingFaceTB/SmolLM2-360M-Instruct
window: 512
chunk: 256
