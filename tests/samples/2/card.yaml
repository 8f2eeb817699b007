# Copy this file to the boot partition of the SD card of 'exit'. It holds secrets, and moves itself.
# It was made by `doortally site`. Change the site file rather than this one, or the next push undoes it.
format: 1
site: lib
device: exit
issued: 1798900632
cameras:
  front-out:
    door: front
    direction: out
    source: /dev/video0
broker: '127.0.0.1:40961'
broker_name: lib-hub.local
prefix: doortally
pack: lbp
authority: |
  -----BEGIN CERTIFICATE-----
  MIIBxTCCAWugAwIBAgIUYuQ+vBjWuum3/lgIq6P038ULsw4wCgYIKoZIzj0EAwIw
  MDEXMBUGA1UECgwOZG9vcnRhbGx5IHNpdGUxFTATBgNVBAMMDGxpYiA5NjcxZWM2
  MDAeFw03MDAxMDEwMDAwMDBaFw00NjEyMjgxNDM3MTJaMDAxFzAVBgNVBAoMDmRv
  b3J0YWxseSBzaXRlMRUwEwYDVQQDDAxsaWIgOTY3MWVjNjAwWTATBgcqhkjOPQIB
  BggqhkjOPQMBBwNCAARBaXBOm6A41/1QMtJjy5xEl6VIvBT22gSW9pV8o6T7xMtT
  eWmSiytD/RIs0vKoQiG5vtFdCa9UGeJ7ZJ2m4qAGo2MwYTAPBgNVHRMBAf8EBTAD
  AQH/MA4GA1UdDwEB/wQEAwIBhjAdBgNVHQ4EFgQUhbTpDlL9te5+Q3PslmXAtvio
  ergwHwYDVR0jBBgwFoAUhbTpDlL9te5+Q3PslmXAtvioergwCgYIKoZIzj0EAwID
  SAAwRQIgWMDFI8xxlvbQlQlMrevCc63fBPRlgR4GlSx7+91a/CACIQDt1vs2aHUK
  BCryG7Vnadv2AYEfeLxHugHgWf1SVXW9Jw==
  -----END CERTIFICATE-----
key: 90070a9dda37a479e02d030435200104876ea2548a84e51e654ad673e845dd5a
checksum: 666826f8c017724d
