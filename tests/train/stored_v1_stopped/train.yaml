model: ../stored_v1/base
output: run
data: {files: corpus, sequence_length: 64}
context: {target_length: 64k}
train: {steps: 48}
