# The bundled model's recipe: a small 1D CNN along the stroke, which needs many thousands of cards.
preprocess:
  card: both
  output: curves
augment:
  coarse: 0
network:
  name: curves
split:
  grouped: true
  test: 0.05
  validation: 0.05
optimizer:
  name: adamw
  rate: 0.003
  momentum: 0.9
  weight_decay: 0.05
  schedule: cosine
trainer:
  epochs: 16
  epoch_steps: 500
  batch_size: 128
  check_every: 2
  keep: last
  fast: false
  precision: fp32
  accelerator: auto
  devices: 1
uncertain_below: 0.85
seed: 0
