# The paper's two-convolution network with PSdropout, for 7,000 steps. See papers/hazmat/README.md.
preprocess:
  width: 120
  height: 120
augment:
  mirror: false
  shift: 0
  color_jitter: 0
  cutout: 0
  smoothing: 0
network:
  name: paper
  width: 1
  regularizer: psdropout
  dropout: 0.5
  threshold: 0.01
  counting_epochs: 10
  masked_epochs: 10
  poisson: false
  loss_reduction: sum
split:
  grouped: true
  test: 0.2
  validation: 0.1
  gap: 20
optimizer:
  name: sgd
  rate: 0.01
  momentum: 0
  weight_decay: 0
  schedule: constant
trainer:
  epochs: 140
  epoch_steps: 50
  batch_size: 50
  check_every: 2
  keep: last
  fast: false
  precision: auto
  accelerator: auto
  devices: 1
seed: 0
