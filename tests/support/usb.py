"""A USB camera as the kernel and udev show it, below a folder that stands for the root."""


def plug_in_usb_camera(root, socket, model, serial=None):
    device = root / f"sys/devices/usb1/1-{socket}"
    (device / "interface").mkdir(parents=True)
    for key, value in {"idVendor": "046d", "idProduct": model, "serial": serial}.items():
        if value:
            (device / key).write_text(f"{value}\n")
    for index in (0, 1):
        node = root / f"sys/class/video4linux/video{2 * socket + index}"
        node.mkdir(parents=True)
        (node / "device").symlink_to(device / "interface")
        (node / "index").write_text(f"{index}\n")
        (node / "name").write_text(f"{model}\n")
        for name in (f"by-id/usb-{model}_{serial or ''}", f"by-path/platform-xhci-usb-0:{socket}:1.0"):
            link = root / f"dev/v4l/{name}-video-index{index}"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(f"../../{node.name}")
