#!/bin/sh
# Prints every area's count, now and at each change. Options go to mosquitto_sub:
#   recipes/count.sh -h hub.local -p 8883 --cafile ca.crt -u NAME -P PASSWORD
exec mosquitto_sub -q 1 -v -t 'doortally/areas/+/count' "$@"
