format: 1
name: fused
description: Features of lbp and cnn, scored by Joint Bayesian
features:
- kind: lbp
  file: lbp.npz
  pack: lbp
  sha256: d288479b626546cc17e39ce4f1050744e7f8f90259efc1ff0c256645e6e34a7c
  unit: false
- kind: litert
  file: model.tflite
  pack: cnn
  sha256: 6396574a3bbe171888404fda6636130ca97e3f5fd3ed2f934a5b9cc573ade20d
  options:
    align: arcface
    channels: rgb
    standardise: 'true'
    mirror: lone
    shots: '3'
