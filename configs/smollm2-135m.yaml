model: HuggingFaceTB/SmolLM2-135M-Instruct
init: smollm2-135m
window: 512
chunk: 256
