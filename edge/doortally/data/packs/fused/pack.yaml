format: 1
name: fused
description: Features of lbp and cnn, scored by Joint Bayesian
features:
- kind: lbp
  file: lbp.npz
  pack: lbp
  sha256: a4caa30a1bb826c61c48dada34d521aa05ec1084c7bc51aa3cc33ccd62b1ed01
- kind: litert
  file: model.tflite
  pack: cnn
  sha256: 01f0fbfa310ca87f5c370d361d9ce927af234448054ab8d677e21990af0b0cdf
  unit: false
  options:
    align: dlib
    channels: rgb
    standardise: true
