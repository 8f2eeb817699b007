# Shared by the build scripts, which run from the repository's root.
set -euo pipefail
umask 022
export LC_ALL=C.UTF-8

BUILD=${BUILD:-$PWD/build/firmware}
SUITE=trixie
# The package's architecture: arm64, or amd64 for a PC. The image is always arm64.
ARCH=${ARCH:-arm64}
mkdir -p "$BUILD"

fail() {
    echo "$0: $*" >&2
    exit 1
}

need() {
    for program; do
        command -v "$program" >/dev/null || fail "$program is missing; docs/firmware.md lists what to install"
    done
}

# The address that this machine's apt uses for the archive with the given label.
mirror() {
    # shellcheck disable=SC2016
    apt-get indextargets --format '$(REPO_URI)' "Label: $1" | sort -u | head -1 | grep . ||
        fail "apt knows no '$1' archive; run apt-get update on a Debian machine"
}

# sources COMPONENTS: apt's lines for the devices' release, with its security updates.
sources() {
    local main security
    main=$(mirror Debian) && security=$(mirror Debian-Security) || return
    echo "deb $main $SUITE $1"
    echo "deb $security $SUITE-security $1"
}

# layer NAME[-PART] INPUT...: runs `build_NAME FOLDER` unless that folder of $BUILD was made by the same
# function from the same input files. A layer that rests on another names that one's NAME.key as an input.
layer() {
    local name=$1 build=build_${1%%-*} key
    shift
    key=$({ declare -f "$build" && cat /dev/null "$@"; } | sha256sum)
    (
        flock 9
        [[ -f $BUILD/$name.key && $(<"$BUILD/$name.key") == "$key" ]] && exit
        echo "== building $name" >&2
        rm -rf "${BUILD:?}/$name" "$BUILD/$name.key"
        "$build" "$BUILD/$name"
        echo "$key" >"$BUILD/$name.key"
        echo "== built $name at ${SECONDS}s" >&2
    ) 9>"$BUILD/$name.lock"
}

project_version() {
    sed -n 's/^__version__ = "\(.*\)"/\1/p' edge/doortally/__init__.py
}
