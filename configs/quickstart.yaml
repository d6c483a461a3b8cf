# A short run for a CPU: a real model, from its window of 2K to 8K.
extends: distill.yaml
model: HuggingFaceTB/SmolLM-135M
output: runs/quickstart
data:
  files: [LICENSE, README.md, docs/*.md]  # Text that every checkout has.
context:
  target_length: 8k
train:
  steps: 16
  batch_size: 1
eval:
  enabled: false
