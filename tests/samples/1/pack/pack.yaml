format: 1
name: mine
description: ''
features:
- kind: litert
  file: model.tflite
  sha256: 98b7f4738059a1caa8f3f6daa98bb4d4a55faba5ee7a1a1e08b2da2b232a754b
  options:
    align: arcface
    channels: rgb
    mean: '127.5'
    std: '127.5'
