model: HuggingFaceTB/SmolLM3-3B
# The shipped calibration fits no other.
revision: fcdab600285a1a9288ed2b08a38e2499bb9cca79
dtype: w8a8
window: 4096
chunk: 256
inner_vocabulary: 32768
notes:
  reader: base
fast:
  rate: 0.2
  whiten_rank: 32
sleep:
  learning_rate: 0.0005
train:
  windows: 4
  rematerialise: 2
  learning_rate: 0.0002
  rule_learning_rate: 0.01
