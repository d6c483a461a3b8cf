# A few minutes on two cores. It shows the pipeline at work, and is far too short to extend a model.
model: HuggingFaceTB/SmolLM2-135M
output: runs/quickstart
data:
  files: [LICENSE, README.md, docs/*.md]  # Text that every checkout has.
  sequence_length: 512
context:
  target_length: 64k
train:
  steps: 16
  batch_size: 2
  learning_rate: 2e-4
  warmup_steps: 2
eval:
  enabled: false
