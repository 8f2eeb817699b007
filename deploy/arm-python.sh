#!/usr/bin/env bash
# Runs arm64 Python under emulation, once `make test-arm` has built it: arm-python.sh ARGUMENT...
. deploy/layers.sh
arm_python "$@"
