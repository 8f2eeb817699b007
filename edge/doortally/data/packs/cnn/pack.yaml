format: 1
name: cnn
description: A fine-tuned network, scored by Joint Bayesian
features:
- kind: litert
  file: model.tflite
  sha256: 01f0fbfa310ca87f5c370d361d9ce927af234448054ab8d677e21990af0b0cdf
  unit: false
  options:
    align: dlib
    channels: rgb
    standardise: true
