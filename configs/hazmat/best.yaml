# Fine-tunes the bundled model (the first stages of ResNet-18), with mirroring, shifts, color jitter and cutout.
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
  name: pretrained
  width: 1
  start: starter
  crop_top: 0.2
  dropout: 0.2
split:
  grouped: true
  test: 0.2
  validation: 0.1
  gap: 20
  least_tested: 100
optimizer:
  name: adamw
  rate: 0.0008
  momentum: 0.9
  weight_decay: 0.05
  schedule: cosine
trainer:
  epochs: 10
  epoch_steps: 0
  batch_size: 32
  check_every: 0.5
  keep: last
  fast: false
  precision: auto
  accelerator: auto
  devices: 1
seed: 0
