# Goes back to the release that ran before. It is no Python, since the new release may be unable to run any.
set -eu
cd /var/lib/doortally/update

if [ -e /boot/doortally-slot ]; then
    rauc status mark-bad || true
    systemctl --no-block reboot
elif [ -e previous.deb ]; then
    mv previous.deb pending.deb
    sync
    systemctl --no-block start unpack-doortally.service
fi
