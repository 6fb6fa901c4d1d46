# Anomaly detection from good welds alone: the distance of each ResNet-18 patch to the nearest good patch.
preprocess:
  pair: true
  otsu: false
  output: patches
  width: 192
  height: 128
  backbone: resnet18.a1_in1k
augment:
  degrees: 8
  contrast: 0.25
  jitter: 0.08
  views: 6
network:
  name: patches
  shrinkage: 0.3
  memory: 3000
  over_limit: 0.05
split:
  test: 0.25
  refit: true
seed: 0
