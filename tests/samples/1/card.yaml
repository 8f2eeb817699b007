# Copy this file to the boot partition of the SD card of 'exit'. It holds secrets, and moves itself.
# It was made by `doortally site`. Change the site file rather than this one, or the next push undoes it.
format: 1
site: lib
device: exit
issued: 1798865821
cameras:
  front-out:
    door: front
    direction: out
    source: /dev/video0
broker: '127.0.0.1:33281'
broker_name: lib-hub.local
prefix: doortally
pack: lbp
drawings:
  front-out: '{"version":1,"drawn":{"line":[[0.1,0.6],[0.9,0.6]],"ignore":[[[0.0,0.0],[0.2,0.0],[0.2,0.3]]]},"configured":{"line":null,"ignore":[]}}'
authority: |
  -----BEGIN CERTIFICATE-----
  MIIBxTCCAWugAwIBAgIUFo6JlPoICYMwBnCWeiOORgTZjRkwCgYIKoZIzj0EAwIw
  MDEXMBUGA1UECgwOZG9vcnRhbGx5IHNpdGUxFTATBgNVBAMMDGxpYiAxMjk5OTUz
  ODAeFw03MDAxMDEwMDAwMDBaFw00NjEyMjgwNDU3MDFaMDAxFzAVBgNVBAoMDmRv
  b3J0YWxseSBzaXRlMRUwEwYDVQQDDAxsaWIgMTI5OTk1MzgwWTATBgcqhkjOPQIB
  BggqhkjOPQMBBwNCAARM8ykiUV9FWJ+VNNtRPO0ZE+niMcV1HW924od19wBIeMe7
  66XtxiVO40z0+tlGsgS+7s3eWhQsVQrXWsLYj/i7o2MwYTAPBgNVHRMBAf8EBTAD
  AQH/MA4GA1UdDwEB/wQEAwIBhjAdBgNVHQ4EFgQUbe/lnU8Q/VTMlthiHHnJws74
  XQgwHwYDVR0jBBgwFoAUbe/lnU8Q/VTMlthiHHnJws74XQgwCgYIKoZIzj0EAwID
  SAAwRQIhAJ5wMEEwXsfK9CTCcYwOF7sjW+iS/PpSQ8wzqNQ6OlBGAiAiDBzq/sPF
  EajqFadu3LrXfuaZ5ijiKCo0maPCmN0d4Q==
  -----END CERTIFICATE-----
key: a512b495fd6d0acd00d6d22a07d3cfdc9a03dcb8e7ed9049450b98537ea3d4c9
checksum: c4190b436dbb0488
