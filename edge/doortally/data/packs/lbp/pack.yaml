format: 1
name: lbp
description: Local binary patterns around landmarks, scored by Joint Bayesian
features:
- kind: lbp
  file: lbp.npz
  sha256: a4caa30a1bb826c61c48dada34d521aa05ec1084c7bc51aa3cc33ccd62b1ed01
