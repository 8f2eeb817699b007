#!/bin/sh
# Prints every area's count, now and at each change. Options go to mosquitto_sub:
#   recipes/count.sh -h hub.local -p 8883 --cafile ca.crt -u NAME -P PASSWORD
# The second topic is that of a site with a bridge.
exec mosquitto_sub -q 1 -v -t 'doortally/areas/+/count' -t 'doortally/+/areas/+/count' "$@"
