format: 1
name: dlib-resnet
description: Davis King's 29-layer face network from dlib, in 8 bits, scored by Joint Bayesian
features:
- kind: litert
  file: model.tflite
  unit: false
  options: {align: dlib, channels: rgb, mean: 0, std: 1}
