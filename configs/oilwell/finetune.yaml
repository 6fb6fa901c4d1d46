# Any timm model, or a custom module, on the image of the card.
preprocess:
  card: auto
  output: picture
  size: 96
augment:
  coarse: 1
  transforms: # no flip or rotation, which would turn one fault into another
    - class_path: Affine
      init_args: {scale: [0.95, 1], translate_percent: [-0.02, 0.02], p: 0.5}
network:
  finetune: true
  name: resnet18.a1_in1k
  pretrained: true
split:
  grouped: true
  test: 0.15
  validation: 0.1
optimizer:
  name: adamw
  rate: 0.001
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
uncertain_below: 0.7
seed: 0
