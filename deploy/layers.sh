# The slow parts of the firmware, each cached in $BUILD until its inputs change.
. deploy/common.sh

QEMU=$BUILD/tools/usr/bin/qemu-aarch64
EMULATOR=("$QEMU")
UV=${UV:-.venv/bin/uv}
# Where the package keeps Python code on a device.
SITE=/usr/lib/doortally/lib/python3.13/site-packages

# extract ARCHITECTURE PACKAGES FOLDER: unpacks packages and runs none of their scripts.
extract() {
    need mmdebstrap
    sources main | mmdebstrap --quiet --variant=extract --skip=check/qemu --arch="$1" --include="$2" "$SUITE" "$3" -
    ln -sfn usr/lib "$3/lib"
}

# Debian 13's programs for this machine. Debian 12's QEMU shows LiteRT the host's processor, which crashes it.
build_tools() {
    extract "$(dpkg --print-architecture)" qemu-user,python3.13 "$1"
}

# Debian as the image has it, without doortally.
build_base() {
    sources "main non-free-firmware" | deploy/with-arm64.sh "$QEMU" \
        mmdebstrap --mode=root --skip=check/qemu --arch=arm64 --variant=minbase \
        --include="$(paste -sd, deploy/image/packages.txt)" \
        --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
        "$SUITE" "$1" -
}

# Debian's kernel leaves out the driver that reports a Pi's under-voltage. This builds it from Debian's source.
build_voltage() {
    local kernel driver=raspberrypi-hwmon work=$1/work
    kernel=$(ls "$BUILD/base/usr/lib/modules")
    local series=${kernel%.*}
    mkdir -p "$work" "$1/$kernel/updates"
    extract arm64 "linux-headers-$kernel" "$work/arm64"
    extract "$(dpkg --print-architecture)" "linux-source-$series,linux-kbuild-${kernel%-arm64},make,dash,coreutils,\
findutils,grep,mawk,sed,gcc-14-aarch64-linux-gnu" "$work/host"
    ln -sfn usr/bin "$work/host/bin"
    ln -sfn usr/lib64 "$work/host/lib64"
    ln -sfn mawk "$work/host/usr/bin/awk"
    cp -a "$work"/arm64/usr/src/linux-headers-* "$work/host/usr/src"
    mkdir "$work/host/driver"
    tar -xf "$work/host/usr/src/linux-source-$series.tar.xz" -O --occurrence \
        "linux-source-$series/drivers/hwmon/$driver.c" >"$work/host/driver/$driver.c"
    echo "obj-m := $driver.o" >"$work/host/driver/Kbuild"
    chroot "$work/host" make --silent -C "/usr/src/linux-headers-$kernel" M=/driver CONFIG_DEBUG_INFO_BTF_MODULES=
    cp "$work/host/driver/$driver.ko" "$1/$kernel/updates"
    rm -r "$work"
}

# Enough of Debian 13 for arm64 to run Python.
build_sysroot() {
    extract arm64 python3.13,libstdc++6 "$1"
}

# install_locked FOLDER REQUIREMENT...: the devices' wheels of the versions in the lock file.
install_locked() {
    local target=$1 processor=${ARCH/arm64/aarch64}
    shift
    "$UV" pip install --quiet --only-binary :all: --link-mode copy --require-hashes --target "$target" \
        --python-version 3.13 --python-platform "${processor/amd64/x86_64}-manylinux_2_36" --constraints requirements.lock "$@"
    rm -rf "${target:?}/bin" "$target/.lock"
}

# A read-only root cannot keep bytecode, so it is made here: by this machine's Python 3.13, as it is portable.
compile_bytecode() {
    local libraries=("$BUILD"/tools/usr/lib/*-linux-gnu)
    "${libraries[0]}"/ld-linux-*.so.? --library-path "${libraries[0]}" "$BUILD/tools/usr/bin/python3.13" \
        -I -W ignore -m compileall -q -f --invalidation-mode unchecked-hash -s "$1" -p "$SITE" "$1"
}

build_libraries() {
    install_locked "$1" --requirements pyproject.toml
    find "$1"/{llvmlite,numba,numpy} -type d -name tests -prune -exec rm -r {} +
    compile_bytecode "$1"
}

# The machine code of one module's kernels, compiled under emulation.
build_kernels() {
    mkdir -p "$1/doortally_kernels/precompiled"
    cp kernels/doortally_kernels/*.py "$1/doortally_kernels"
    # numba records its sources' paths in the cache, and these say nothing about this machine.
    (cd "$BUILD" && PYTHONPATH=/proc/self/cwd/${1##*/}:/proc/self/cwd/libraries \
        "$QEMU" -cpu cortex-a53 -L sysroot sysroot/usr/bin/python3.13 -B -s -c "import doortally_kernels.${1##*-}")
}

# A PC compiles its kernels when the package is installed, to make use of its own processor.
kernel_modules() {
    [[ $ARCH == arm64 ]] || return 0
    grep -l '^@kernel' kernels/doortally_kernels/*.py | xargs ls -S | xargs basename -s .py
}

kernels_layer() {
    layer "kernels-$1" kernels/doortally_kernels/{"$1",jit,lanes}.py \
        "$BUILD"/libraries/{llvmlite,numba,numpy}-*.dist-info/METADATA
}

# doortally's own two packages, as the wheel has them, with the kernels' machine code.
build_product() {
    "$UV" build --quiet --wheel --out-dir "$1.wheel" --clear .
    python3 -m zipfile --extract "$1.wheel"/*.whl "$1"
    rm -r "$1.wheel"
    for module in $(kernel_modules); do
        cp -r "$BUILD/kernels-$module/doortally_kernels/precompiled" "$1/doortally_kernels"
    done
    compile_bytecode "$1"
}

# together COMMAND...: runs these at once, a core each, and fails if one does.
together() {
    printf '%s\0' "$@" | xargs -0 -P "$(nproc)" -I{} bash -c '. deploy/layers.sh; {}'
}

# python_layers [COMMAND...]: leaves all that a device imports in $BUILD/libraries and $BUILD/product.
# The commands run beside the kernels' compilation, which takes longest.
python_layers() {
    together "layer tools" "layer sysroot"
    layer libraries requirements.lock
    mapfile -t kernels < <(kernel_modules | sed 's/^/kernels_layer /')
    together "${kernels[@]}" "$@"
    product_layer product "$BUILD"/kernels-*.key
}

product_layer() {
    mapfile -t product < <(find edge kernels -name __pycache__ -prune -o -type f -print | sort)
    layer "$1" pyproject.toml "${@:2}" "${product[@]}"
}

# What the tests and benchmarks import besides.
build_testing() {
    mapfile -t pinned < <(grep -oE '^(hypothesis|pytest|pytest-timeout|scikit-image)==\S+' requirements.lock)
    install_locked "$1" "${pinned[@]}"
    rm -r "$1"/numpy*
    find "$1/scipy" -type d -name tests -prune -exec rm -r {} +
    compile_bytecode "$1"
}

# arm_python ARGUMENT...: Python on an emulated Cortex-A53, with doortally as the package has it.
arm_python() {
    PYTHONPATH=$BUILD/product:$BUILD/libraries:$BUILD/testing OPENBLAS_NUM_THREADS=1 \
        "${EMULATOR[@]}" -cpu cortex-a53 -L "$BUILD/sysroot" "$BUILD/sysroot/usr/bin/python3.13" -B -s "$@"
}
