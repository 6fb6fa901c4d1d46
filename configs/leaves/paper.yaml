# MyNet, for 1,000 steps. papers/leaves/README.md lists what the paper does not specify.
draw:
  species: 30
  photos: 20
preprocess:
  output: photo
  size: 256
augment:
  crops: fixed
network:
  name: mynet
  width: 1
  first_weights: caffe
  parallel: true
  reduction: true
  global_pooling: true
  ten_crop: false
split:
  grouped: true
  test: 0.25
  validation: 0.1
optimizer:
  name: sgd
  rate: 0.001
  momentum: 0.9
  weight_decay: 0.0005
  schedule: constant
  decay_epochs: 2
trainer:
  epochs: 20
  epoch_steps: 50
  batch_size: 64
  check_every: 0.5
  keep: last
  fast: false
  precision: auto
  accelerator: auto
  devices: 1
uncertain_below: 0.7
seed: 0
