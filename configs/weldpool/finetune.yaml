# Fine-tunes any timm model, or a custom module, on the frames after spatter removal.
preprocess:
  pair: true
  otsu: false
  output: frame
  width: 128
  height: 96
augment:
  transforms:
    - class_path: Affine
      init_args: {rotate: [-8, 8], scale: [0.9, 1.1], translate_percent: [-0.08, 0.08], keep_ratio: true, p: 0.8}
    - class_path: RandomBrightnessContrast
      init_args: {brightness_limit: 0.2, contrast_limit: 0.2, p: 0.8}
network:
  finetune: true
  name: resnet18.a1_in1k
  pretrained: true
  loss: softmax
split:
  grouped: true
  test: 0.25
  validation: 0.1
optimizer:
  name: adamw
  rate: 0.0005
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
