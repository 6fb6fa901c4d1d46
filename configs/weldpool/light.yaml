# CNN-M without background removal, trained by AdamW with a random shift, rotation and zoom at each step.
preprocess:
  pair: true
  otsu: false # under an arc, Otsu's threshold keeps the arc and removes the pool
  output: image
augment:
  copies: 0.5
  degrees: 5
  brightness: 0.2
  contrast: 0.2
  jitter: 0.04
network:
  name: cnn_m
  activation: relu
  beta: 0.25
  hidden: 275
  min_dropout: 0.1
  max_dropout: 0.3
  loss: svm
split:
  grouped: true
  test: 0.25
  validation: 0.1
  least_tested: 100
optimizer:
  name: adamw
  rate: 0.003
  momentum: 0.9
  weight_decay: 0.05
  schedule: cosine
trainer:
  epochs: 150
  epoch_steps: 0
  batch_size: 50
  check_every: 5
  keep: last
  fast: true
  stack: 1 # one CNN-M fills a core's cache, so a stacked ensemble is no faster on a CPU
  precision: auto
  accelerator: auto
  devices: 1
uncertain_below: 0.7
seed: 0
