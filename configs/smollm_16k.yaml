# The run in docs/study.md: SmolLM-135M from 2K to 16K, on 90K tokens. Give it data.files.
extends: distill.yaml
model: HuggingFaceTB/SmolLM-135M
output: runs/smollm_16k
context:
  target_length: 16k
  interleaved:
    repeats: 6
    plain: 0.2
train:
  steps: 44
  batch_size: 2
  learning_rate: 7e-4
