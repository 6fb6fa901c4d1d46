# Donkey Car's model `linear` with its trainer's hyperparameters, except that it stops later.
# Its loss sums the two errors, so its min_delta of 0.0005 is 0.00025 here.
preprocess:
  width: 160
  height: 120
augment:
  mirror: false
  shift: 0
  color_jitter: 0
  cutout: 0
  smoothing: 0
network:
  name: linear
  dropout: 0.2
split:
  grouped: true
  test: 0.2
  validation: 0.1
  gap: 20
optimizer:
  name: adam
  rate: 0.001
  momentum: 0.9
  weight_decay: 0
  schedule: constant
trainer:
  epochs: 100
  epoch_steps: 0
  batch_size: 128
  check_every: 1
  keep: best
  fast: false
  precision: auto
  accelerator: auto
  devices: 1
  patience: 15 # Donkey Car's 5 often stops the model on `hall` while it is no better than a constant.
  min_delta: 0.00025
seed: 0
