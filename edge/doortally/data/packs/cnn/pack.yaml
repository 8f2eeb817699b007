format: 1
name: cnn
description: A fine-tuned network, scored by Joint Bayesian
features:
- kind: litert
  file: model.tflite
  sha256: 6396574a3bbe171888404fda6636130ca97e3f5fd3ed2f934a5b9cc573ade20d
  options:
    align: arcface
    channels: rgb
    standardise: true
    mirror: lone
    shots: 3
