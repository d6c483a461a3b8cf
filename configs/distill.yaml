# Distillation, sized for a small model. Give it model, context.target_length and data.files.
output: runs/distill
data:
  sequence_length: 1024
context:
  method: interleaved
train:
  objective: distill
  parameters: attention
  steps: 64
  batch_size: 4
  learning_rate: 4e-4
  warmup_steps: 4
  schedule: linear
