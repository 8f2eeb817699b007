#!/usr/bin/env bash
# Builds the SD-card image and the update bundle in dist/, from Debian and the package that deb.sh has built.
. deploy/layers.sh
need genimage mcopy mkdosfs mke2fs mkenvimage mkimage mksquashfs openssl rauc zip zstd

version=$(project_version)
stem=doortally-$version-arm64
package=doortally_${version}_arm64.deb

contents() {
    echo "# Debian packages"
    # shellcheck disable=SC2016
    dpkg-query --admindir "$1/var/lib/dpkg" --show --showformat '${Package} ${Version}\n'
    echo "# Python libraries, inside the package doortally"
    basename -s .dist-info "$1$SITE"/*.dist-info | tr - ' '
}

# manifest IMAGE COMPRESSED_IMAGE: for Raspberry Pi Imager. With no $URL, it names the image where it lies.
# Imager gives the Zero 2 W the Pi 3's tag. Debian 13's kernel cannot drive the Pi 5's USB or Ethernet.
# doortally.yaml holds every setting, so Imager must not offer its own.
manifest() {
    local folder=${URL:-file://${PWD// /%20}/dist}
    cat <<END
{"imager": {"devices": [
  {"name": "Raspberry Pi 4", "description": "64-bit", "tags": ["pi4-64bit"], "matching_type": "exclusive"},
  {"name": "Raspberry Pi 3", "description": "64-bit", "tags": ["pi3-64bit"], "matching_type": "exclusive"},
  {"name": "Raspberry Pi Zero 2 W", "description": "64-bit", "tags": ["pi3-64bit"], "matching_type": "exclusive"}]},
 "os_list": [{
  "name": "doortally $version",
  "description": "Counts who is inside. After writing, copy the device's doortally.yaml to the card.",
  "icon": "",
  "url": "${folder%/}/${2##*/}",
  "release_date": "$(date +%F)",
  "extract_size": $(stat -c %s "$1"),
  "extract_sha256": "$(sha256sum <"$1" | cut -c-64)",
  "image_download_size": $(stat -c %s "$2"),
  "image_download_sha256": "$(sha256sum <"$2" | cut -c-64)",
  "devices": ["pi3-64bit", "pi4-64bit"],
  "init_format": "none"}]}
END
}

build_image() {
    local root=$1/root
    mkdir "$1"
    cp -a "$BUILD/base" "$root"
    cp -r --no-preserve=mode deploy/image/root/. "$root"
    cp -r "$BUILD/voltage/." "$root/usr/lib/modules"
    mkimage -A arm64 -T script -C none -d deploy/image/boot.cmd "$root/boot/firmware/boot.scr" >/dev/null
    mkenvimage -s 512 -p 0 -o "$1/slots.bin" deploy/image/slots.env
    cp "dist/$package" "$root/tmp/doortally.deb"
    deploy/with-arm64.sh "$QEMU" chroot "$root" sh <deploy/image/customise.sh
    ! grep -rlF -e "$BUILD" -e "$PWD/edge" -e "$PWD/kernels" "$root" || fail "these files name this machine's folders"
    # Without this, init cannot start if a slow driver keeps the initramfs from handing over its own /dev.
    mknod -m 600 "$root/dev/console" c 5 1
    contents "$root" >"$1/$stem.contents.txt"
    genimage --loglevel 0 --config deploy/image/genimage.cfg --rootpath "$root" --inputpath "$1" \
        --tmppath "$1/tmp" --outputpath "$1/parts"
    mv "$1"/parts/{card.img,root.ext4} "$1"
    rm -r "$root" "$1"/{parts,tmp}
    zstd --quiet -T0 -3 --long "$1/card.img" -o "$1/$stem.img.zst"
    deploy/bundle.sh "$version" "$1/$stem.bundle" "image=$1/root.ext4" "package=dist/$package"
}

layer tools
layer base deploy/image/packages.txt
layer voltage "$BUILD/base.key"
mapfile -t files < <(find deploy/bundle.sh deploy/image/{root/,boot.cmd,customise.sh,genimage.cfg,slots.env} -type f | sort)
layer image "$BUILD"/{base,voltage}.key "dist/$package" "${files[@]}"

cp "$BUILD/image/$stem".{img.zst,contents.txt,bundle} deploy/raspberry-pi-os/* dist/
manifest "$BUILD/image/card.img" "dist/$stem.img.zst" >"dist/$stem.json"
(cd dist && sha256sum "$stem".* "$package" user-data meta-data >SHA256SUMS)
echo "dist/$stem.img.zst"
