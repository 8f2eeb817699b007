format: 1
name: cnn
description: A fine-tuned network, scored by Joint Bayesian
features:
- kind: litert
  file: model.tflite
  sha256: ec3f9813aaccada8ae6c7b12b2f4b72fa1fc04083c33e051d3dc7a8bc4123dab
  unit: false
  options:
    align: dlib
    channels: rgb
    standardise: true
