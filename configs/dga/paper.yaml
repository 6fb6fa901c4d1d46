# The paper's one-layer CNN. papers/dga/README.md lists the values that the paper does not specify.
preprocess:
  features: percent
augment:
  samples: 0
network:
  name: cnn
  kernels: 17
  padded_kernels: 0
  kernel_size: 4
  pooling: max
  round_up: true
  layers: 1
  hidden: 32
  dropout: 0.2
split:
  grouped: true
  test: 0.3
  validation: 0.1
optimizer:
  name: adam
  rate: 0.0001
  momentum: 0.9
  weight_decay: 0.0001
  schedule: constant
trainer:
  epochs: 2500
  epoch_steps: 0
  batch_size: 32
  check_every: 100
  keep: last
  fast: true
  stack: 30
  precision: auto
  accelerator: auto
  devices: 1
uncertain_below: 0.7
seed: 0
