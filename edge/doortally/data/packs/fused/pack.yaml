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
  sha256: 01f0fbfa310ca87f5c370d361d9ce927af234448054ab8d677e21990af0b0cdf
  unit: false
  options:
    align: dlib
    channels: rgb
    standardise: 'true'
