# DINOv2-small embeddings of the frames after spatter removal, classified by the nearest class prototype.
preprocess:
  pair: true
  otsu: false
  output: embedding
  width: 154
  height: 112
  backbone: vit_small_patch14_dinov2.lvd142m
augment:
  degrees: 8
  contrast: 0.25
  jitter: 0.08
  views: 3
network:
  name: prototypes
  shrinkage: 0.2
  loss: softmax
split:
  grouped: true
  test: 0.25
  validation: 0 # calibration uses cross-validation instead
  refit: true
  least_tested: 100
optimizer:
  name: sgd
  rate: 0.01
  momentum: 0.9
  weight_decay: 0
  schedule: cosine
trainer:
  epochs: 4
  epoch_steps: 25
  batch_size: 64
  check_every: 0.16
  fast: false
  precision: fp32
  accelerator: auto
  devices: 1
uncertain_below: 0.7
seed: 0
