model: base
output: run
device: cpu
data: {files: corpus.txt, sequence_length: 32}
context: {target_length: 64k, end_prompts: [End.]}
train: {steps: 2, batch_size: 3, learning_rate: 0.01, warmup_steps: 0}
