# A small dense network, distilled from an ensemble of extra trees, kernel ridge and logistic regression.
preprocess:
  features: rich
augment:
  samples: 60000
  noise: 0.6
  dilution: 0.8
  trace_fraction: 0.2
network:
  name: dense
  layers: 2
  hidden: 96
  dropout: 0
split:
  grouped: true
  test: 0.15
  validation: 0.1
  refit: true
  least_tested: 100
optimizer:
  name: adamw
  rate: 0.005
  momentum: 0.9
  weight_decay: 0.01
  schedule: cosine
trainer:
  epochs: 20
  epoch_steps: 0
  batch_size: 256
  check_every: 0.5
  keep: last
  fast: true
  stack: 5
  precision: auto
  accelerator: auto
  devices: 1
uncertain_below: 0.7
seed: 0
