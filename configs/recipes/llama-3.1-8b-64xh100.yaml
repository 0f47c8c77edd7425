# Eight nodes. Sequences of 32K tokens, 64 in a step, on the whole suffix. It has not run on a GPU.
model: meta-llama/Llama-3.1-8B-Instruct
train:
  windows: 4
  rank: 0
  learning_rate: 0.00002
  rule_learning_rate: 0.01
  rematerialise: 1
  offload: true
  zero: 2
  bf16: true
  validation: 64
