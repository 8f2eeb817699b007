#!/usr/bin/env bash
# Makes a release's bundle: bundle.sh VERSION BUNDLE ROUTE=FILE..., where a route is `image` or `package`.
#
# It is a zip file with a RAUC bundle for each route, taken apart into its body and its manifest. A site's
# laptop signs the manifest with the site's own key, and a device puts the two together again.
set -euo pipefail

declare -A names=([image]=root.img [package]=doortally.deb)
version=$1 bundle=$2 work=$(mktemp -d "$2.XXXXXX")
trap 'rm -r "$work"' EXIT
# RAUC makes no bundle without a signature, so it gets a key that nothing trusts.
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=build -keyout "$work/key" -out "$work/cert" 2>/dev/null
rm -f "$bundle"

for payload in "${@:3}"; do
    route=${payload%%=*}
    part=$work/$route
    install -D -m 644 "${payload#*=}" "$part/${names[$route]}"
    cat >"$part/manifest.raucm" <<END
[update]
compatible=doortally-$route-${ARCH:-arm64}
version=$version

[bundle]
format=verity

[image.rootfs]
filename=${names[$route]}
END
    rauc bundle --cert="$work/cert" --key="$work/key" --mksquashfs-args='-comp zstd -Xcompression-level 6 -b 256K' \
        "$part" "$part.body" >/dev/null
    # The bundle ends with its signature, and then the signature's length in 8 bytes.
    length=$(($(tail -c 8 "$part.body" | od -An -t u8 --endian=big)))
    truncate -s -8 "$part.body"
    tail -c "$length" "$part.body" | openssl cms -verify -noverify -binary -inform DER -out "$part.manifest"
    truncate -s "-$length" "$part.body"
    zip -0 --quiet --junk-paths "$work/all.zip" "$part".{manifest,body}
done
mv "$work/all.zip" "$bundle"
