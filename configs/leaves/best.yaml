# Segments the leaf, embeds it with DINOv2-small, and fits a few prototypes for each species.
draw:
  species: 0
  photos: 20
preprocess:
  output: embedding
  size: 182
  backbone: vit_small_patch14_dinov2.lvd142m
augment:
  views: true
network:
  name: prototypes
  shrinkage: 0.15
split:
  grouped: true
  test: 0.1
  validation: 0 # The head is calibrated by cross-validation.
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
  epoch_steps: 0
  batch_size: 64
  check_every: 0.2
  fast: false
  precision: fp32
  accelerator: auto
  devices: 1
uncertain_below: 0.7
seed: 0
