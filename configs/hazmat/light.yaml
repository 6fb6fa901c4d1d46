# A compact network with batch norm, trained from scratch with augmentation. It needs no download.
preprocess:
  width: 80
  height: 60
augment:
  mirror: true
  shift: 0.075
  correction: 3
  color_jitter: 0.15
  cutout: 0.25
  smoothing: 1.5
network:
  name: compact
  width: 1
  crop_top: 0.25
  dropout: 0.2
split:
  grouped: true
  test: 0.2
  validation: 0.1
  gap: 20
  least_tested: 100
optimizer:
  name: adamw
  rate: 0.002
  momentum: 0.9
  weight_decay: 0.05
  schedule: cosine
trainer:
  epochs: 20
  epoch_steps: 100
  batch_size: 32
  check_every: 0.5
  keep: last
  fast: false
  precision: auto
  accelerator: auto
  devices: 1
seed: 0
