#!/usr/bin/env bash
# Runs a command that may start arm64 programs, in a chroot too: with-arm64.sh QEMU COMMAND...
# The handler is registered in a private user and mount namespace, so the host stays as it was.
. deploy/common.sh

[[ $EUID == 0 ]] || fail "building a root file system needs root; use sudo"
[[ $(uname -m) != aarch64 ]] || exec "${@:2}"

if [[ ${1:-} != --inside ]]; then
    unshare --user true || fail "cannot make a user namespace; build on a machine or container that allows them"
    # Only a process that stays outside may map more than one id.
    (
        until [[ ! /proc/$$/ns/user -ef /proc/self/ns/user ]]; do sleep 0.05; done
        echo "0 0 65536" | tee "/proc/$$/gid_map" >"/proc/$$/uid_map"
    ) &
    exec unshare --user --mount sh -c 'until [ "$(id -u):$(id -g)" = 0:0 ]; do sleep 0.05; done; exec "$@"' - "$0" --inside "$@"
fi

mount -t binfmt_misc none /proc/sys/fs/binfmt_misc || fail "cannot mount a private binfmt_misc; build on Linux 6.7 or later"
# A 64-bit little-endian ELF executable or shared object for machine 183, which is AArch64.
magic='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
echo ":arm64:M::$magic:$mask:$2:POF" >/proc/sys/fs/binfmt_misc/register
# QEMU's default processor has pointer authentication, which is very slow to emulate.
QEMU_CPU=cortex-a53 exec "${@:3}"
