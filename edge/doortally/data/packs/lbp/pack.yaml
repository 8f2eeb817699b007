format: 1
name: lbp
description: Local binary patterns around landmarks, scored by Joint Bayesian
features:
- kind: lbp
  file: lbp.npz
  sha256: d288479b626546cc17e39ce4f1050744e7f8f90259efc1ff0c256645e6e34a7c
  unit: false
