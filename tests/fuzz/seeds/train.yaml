model: &name m
output: *name
data: {files: [a, "b"], weights: [1, 2e-1], held_out: 0.1}
context:
  target_length: 64k  # A comment.
  recall: {anchor: end, end_prompt: yes}
train.recompute: all
