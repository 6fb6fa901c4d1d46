# Any timm model, or a module of your own, on the camera frame.
preprocess:
  width: 128
  height: 96
augment:
  mirror: false
  shift: 0.075
  correction: 3
  color_jitter: 0.15
  cutout: 0.25
  smoothing: 1.5
  transforms: # Use no geometric transforms: only mirror and shift adjust the angle.
    - class_path: RandomBrightnessContrast
      init_args: {brightness_limit: 0.2, contrast_limit: 0.2, p: 0.8}
network:
  finetune: true
  name: resnet18.a1_in1k
  pretrained: true
split:
  grouped: true
  test: 0.2
  validation: 0.1
  gap: 20
optimizer:
  name: adamw
  rate: 0.0005
  momentum: 0.9
  weight_decay: 0.05
  schedule: cosine
trainer:
  epochs: 12
  epoch_steps: 50
  batch_size: 32
  check_every: 0.4
  keep: last
  precision: auto
  accelerator: auto
  devices: 1
seed: 0
