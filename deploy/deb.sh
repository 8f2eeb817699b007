#!/usr/bin/env bash
# Builds the Debian package: deb.sh [VERSION [FOLDER]]. By default that is the project's version, in dist/.
. deploy/layers.sh

version=${1:-$(project_version)}
package=${2:-dist}/doortally_${version}_$ARCH.deb

build_deb() {
    local root=$1/root units=$1/root/usr/lib/systemd/system
    mkdir -p "$root$SITE" "$root"/{usr/lib/doortally/bin,usr/share/doc/doortally,var/lib/doortally} \
        "$units/multi-user.target.wants"
    cp -r deploy/deb/. "$root"
    cp -r systemd/. "$units"
    ln -s ../doortally-provision.{service,path} ../install-doortally-update.path \
        ../{judge-doortally,report-doortally-network,unpack-doortally}.service "$units/multi-user.target.wants"
    cp -rl "$BUILD"/{libraries,product}"$part"/. "$root$SITE"
    mkdir -p "$root$SITE/doortally_kernels/precompiled"
    deploy/trim-lab.sh "$root$SITE"
    # With pyvenv.cfg, this makes an environment in which the locked libraries come first and apt's after them.
    ln -s /usr/bin/python3.13 "$root/usr/lib/doortally/bin/python"
    {
        echo "Each included library keeps its own licence, in its .dist-info folder in $SITE."
        echo "The person detector derives from MobileNetV4 (Apache 2.0). Its card is $SITE/doortally/data/people.md."
        cat LICENSE
    } >"$root/usr/share/doc/doortally/copyright"
    printf 'Version: %s\nArchitecture: %s\nInstalled-Size: %s\n' "$version" "$ARCH" "$(du -sk "$root" | cut -f1)" \
        >>"$root/DEBIAN/control"
    chmod -R u=rwX,go=rX "$root"
    dpkg-deb --root-owner-group -Zzstd -z7 --build "$root" "$1/doortally.deb" >/dev/null
    rm -r "$root"
}

if [[ $ARCH == arm64 ]]; then
    part=
    python_layers
else
    part=-$ARCH
    layer tools
    layer "libraries$part" requirements.lock
    product_layer "product$part"
fi
mapfile -t files < <(find deploy/deb/ systemd/ -type f | sort)
layer "deb-$version$part" "$BUILD"/{libraries,product}"$part".key deploy/trim-lab.sh "${files[@]}"
mkdir -p "${package%/*}"
cp "$BUILD/deb-$version$part/doortally.deb" "$package"
echo "$package"
