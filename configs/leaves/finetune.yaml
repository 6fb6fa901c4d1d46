# Any timm model, or a module of your own, on the whole photo.
draw:
  species: 30
  photos: 20
preprocess:
  output: photo
  size: 160
augment:
  transforms:
    - class_path: SquareSymmetry # A leaf may have any orientation.
    - class_path: Affine
      init_args: {rotate: [-20, 20], scale: [0.85, 1.2], keep_ratio: true, border_mode: 1, p: 0.8}
    - class_path: RandomBrightnessContrast
      init_args: {brightness_limit: 0.2, contrast_limit: 0.2, p: 0.8}
network:
  finetune: true
  name: resnet18.a1_in1k
  pretrained: true
split:
  grouped: true
  test: 0.25
  validation: 0.1
optimizer:
  name: adamw
  rate: 0.001
  momentum: 0.9
  weight_decay: 0.05
  schedule: cosine
trainer:
  epochs: 12
  epoch_steps: 25
  batch_size: 32
  check_every: 0.4
  keep: last
  precision: auto
  accelerator: auto
  devices: 1
uncertain_below: 0.7
seed: 0
