#!/usr/bin/env bash
# trim-lab.sh SITE_PACKAGES: deletes all of lab/ that `bench` and `demo` do not need.
set -euo pipefail

cd "$1/doortally/lab"
find . -type f ! -path './bench/*' \
    ! -regex '\./\(__pycache__/\)?__init__\..*' \
    ! -regex '\./simulation/\(__pycache__/\)?\(__init__\|doorway\|faces\|visitors\)\..*' -delete
find . -type d -empty -delete
