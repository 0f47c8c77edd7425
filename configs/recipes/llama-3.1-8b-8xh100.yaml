# One node. Sequences of 32K tokens, 8 in a step. `hybridmem train --dry-run` sizes it; only single steps have run, on one GPU.
model: meta-llama/Llama-3.1-8B-Instruct
window: 8192
chunk: 1024
fast:
  rate: 0.2
train:
  windows: 4
  rank: 64
  learning_rate: 0.0002
  rule_learning_rate: 0.01
  rematerialise: 2
  zero: 1
  validation: 16
