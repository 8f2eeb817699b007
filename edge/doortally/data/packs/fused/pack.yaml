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
  sha256: ec3f9813aaccada8ae6c7b12b2f4b72fa1fc04083c33e051d3dc7a8bc4123dab
  unit: false
  options:
    align: dlib
    channels: rgb
    standardise: 'true'
