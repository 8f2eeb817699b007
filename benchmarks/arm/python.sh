#!/usr/bin/env bash
# Runs arm64 Python with count.c loaded, and builds what that needs.
. deploy/layers.sh

# Debian 13's QEMU is linked statically and cannot load a plugin, so this is Debian 12's.
build_counter() {
    need gcc
    SUITE=bookworm extract "$(dpkg --print-architecture)" qemu-user "$1"
    gcc -O2 -shared -fPIC benchmarks/arm/count.c -o "$1/count.so"
}

build_peer() {
    "$UV" pip install --quiet --only-binary :all: --no-deps --target "$1" \
        --python-version 3.13 --python-platform aarch64-manylinux_2_36 onnxruntime
}

python_layers "layer testing requirements.lock"
layer counter benchmarks/arm/count.c
layer peer

# That QEMU would show LiteRT this machine's processors. It looks in the guest's root first.
mkdir -p "$BUILD/sysroot/proc"
for number in $(seq 0 $(($(nproc --all) - 1))); do
    printf '%s\n' "processor : $number" "Features : fp asimd evtstrm crc32 cpuid" "CPU implementer : 0x41" \
        "CPU architecture: 8" "CPU variant : 0x0" "CPU part : 0xd03" "CPU revision : 4" ""
done >"$BUILD/sysroot/proc/cpuinfo"

machine=$(uname -m)-linux-gnu
EMULATOR=("$BUILD/counter/lib/$machine"/ld-linux-*.so.? --library-path "$BUILD"/counter/lib/$machine
    "$BUILD/counter/usr/bin/qemu-aarch64" -plugin "$BUILD/counter/count.so")
PEER=$BUILD/peer arm_python "$@"
