# What only the tests under QEMU need, cached as the firmware's own layers are.
. deploy/layers.sh

# U-Boot for QEMU's own board, which runs the image's boot script.
build_bootloader() {
    extract arm64 u-boot-qemu "$1"
}

# A card like that of Raspberry Pi OS: Debian with cloud-init, and a unit that waits for a keyboard.
build_pios() {
    local root=$1/root
    mkdir "$1"
    cp -a "$BUILD/base" "$root"
    extract arm64 cloud-init "$1/cloud"
    compile_bytecode "$1/cloud/usr/lib/python3/dist-packages"
    cp -an "$1"/cloud/usr "$root" || true
    cp -a "$1"/cloud/etc/cloud "$root/etc"
    ln -s nc.openbsd "$root/usr/bin/nc"
    cp -r tests/firmware/like_pi_os/root/. "$root"
    systemctl --quiet --root="$root" enable userconfig cloud-{config,final,init-local,init-main,init-network}
    # The guest has no internet, so apt is told that all is there.
    rm -f "$root"/etc/apt/sources.list{,.d/*}
    printf 'Package: python3-picamera2\nStatus: install ok installed\nMaintainer: none\nArchitecture: all
Version: 0\nDescription: stand-in\n\n' >>"$root/var/lib/dpkg/status"
    genimage --loglevel 0 --config tests/firmware/like_pi_os/genimage.cfg --rootpath "$root" \
        --tmppath "$1/tmp" --outputpath "$1/parts"
    mv "$1/parts/card.img" "$1"
    rm -r "$root" "$1"/{cloud,parts,tmp}
}

# The source of 0.2.0, and its package. It had none for a PC, so today's scripts build that one.
build_released() {
    mkdir "$1"
    git archive 8d2cab7 | tar -x -C "$1"
    [[ $ARCH == arm64 ]] || cp -r --parents deploy/*.sh deploy/deb/DEBIAN "$1"
    (UV=$(realpath "$UV") && cd "$1" && UV=$UV BUILD=$BUILD/of-released deploy/deb.sh)
}

# Debian for a PC, with what the package asks for.
build_pc() {
    sources main | mmdebstrap --quiet --variant=minbase --include=dbus,libstdc++6,mosquitto,python3.13,rauc \
        --include=squashfs-tools,systemd,systemd-sysv "$SUITE" "$1" -
    systemctl --quiet --root="$1" mask mosquitto.service
}

pc_test_layers() {
    layer pc
    layer released-amd64 deploy/deb/DEBIAN/*
}

package_test_layers() {
    mapfile -t files < <(find tests/firmware/like_pi_os -type f | sort)
    layer pios "$BUILD/base.key" "${files[@]}"
    layer released
}
