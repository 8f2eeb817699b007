#!/bin/sh
# Runs inside the image's root, which has Debian and the files of deploy/image/root.
set -eu

# Every release must give the same number to the owner of what the data partition holds.
systemd-sysusers --inline 'u doortally 900 "doortally services" /var/lib/doortally'
dpkg --force-unsafe-io --install /tmp/doortally.deb
systemctl --quiet enable grow-data.service
# doortally runs Mosquitto with its own settings. The rest would wait, or write, for nothing.
systemctl --quiet mask mosquitto.service NetworkManager-wait-online.service \
    apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service \
    systemd-binfmt.service systemd-journal-catalog-update.service

# What came from the machine that built this, or must differ from device to device.
rm -rf /etc/hostname /etc/apt/sources.list /etc/apt/sources.list.d/* /var/lib/dbus/machine-id \
    /var/lib/systemd/random-seed /var/cache/debconf/*-old /var/lib/dpkg/*-old /tmp/*
: >/etc/machine-id
ln -sf /run/NetworkManager/resolv.conf /etc/resolv.conf
find /var/log -type f -delete

# The Pi's firmware starts U-Boot, which finds each slot's kernel by these names.
depmod "$(ls /usr/lib/modules)"
rm /boot/firmware/initrd.img-* /boot/firmware/vmlinuz-* /initrd.img* /vmlinuz*
mv /boot/vmlinuz-* /boot/vmlinuz
mv /boot/initrd.img-* /boot/initrd.img
cp /usr/lib/u-boot/rpi_arm64/u-boot.bin /boot/firmware
# With no battery, the clock starts from this file's date.
touch /usr/lib/clock-epoch
