#!/usr/bin/env bash
# Installs the wheel, then the last commit by its git URL, and runs the demo from each: outside the checkout and
# with no network but loopback. The second runs on a read-only install, with no home. Linux only.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
uv=$root/.venv/bin/uv
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

install() {
    "$uv" venv --quiet --python "$root/.venv/bin/python" "$1"
    "$uv" pip install --quiet --python "$1/bin/python" "$2"
}

offline_demo() {
    unshare --map-root-user --net --mount sh -ec "
        PATH=\$PATH:/usr/sbin
        ip link set lo up
        $2
        $1/bin/doortally demo --fast" | tee "$1.txt"
    grep -q "6 in, 6 out, 0 inside" "$1.txt"
}

"$uv" build --quiet --wheel --out-dir dist "$root"
ls -l dist
install wheel dist/*.whl
offline_demo wheel true

install git "doortally @ git+file://$root"
offline_demo git "mount --bind -o ro git git; unset XDG_CACHE_HOME NUMBA_CACHE_DIR; export HOME=/proc/nowhere"
echo "Both installs ran the demo."
