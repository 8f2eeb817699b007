"""The released image on an emulated board, whose network reaches nothing but named ports on loopback."""

import base64
import re
import socket
import struct
import subprocess
import threading
import time
from contextlib import suppress

from support.broker import wait_for
from support.firmware import BUILD, IMAGE
from support.needs import program

# The guest's clock runs by its instructions, at 1,000 million a second, and not by this machine's. So the
# board keeps up with its cameras and its watchdogs, however slowly it is emulated.
OWN_PACE = "-icount", "shift=0"
CARD_BYTES = 8 << 30
# Emulation is slow, and slower on a busy machine.
PATIENCE = 1800
# Where a guest finds the forwarded port of this machine.
NEIGHBOUR = "10.0.2.100"


class SdCard:
    """A newly flashed card, as a laptop sees it."""

    def __init__(self, folder, image=IMAGE):
        self.path = folder / "card.img"
        copy = [program("zstd"), "-dq", "--sparse", "-o"] if image.suffix == ".zst" else None
        subprocess.run([*copy, self.path, image] if copy else ["cp", image, self.path], check=True)
        with self.path.open("r+b") as file:
            file.truncate(CARD_BYTES)

    def _mtools(self, command, *arguments, data=None):
        command = [program(command), "-i", f"{self.path}@@4M", *arguments]
        return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout

    def write(self, name, data):
        self._mtools("mcopy", "-o", "-", f"::{name}", data=data)

    def read(self, name):
        return self._mtools("mcopy", f"::{name}", "-")

    def names(self):
        return self._mtools("mdir", "-a", "-b").decode().replace("::/", "").splitlines()

    def partition(self, number):
        """Where it starts, in bytes."""
        return int.from_bytes(self.peek(446 + 16 * (number - 1) + 8, 4), "little") * 512

    def peek(self, offset, length):
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(length)

    @property
    def slots(self):
        """The boot loader's order of the slots, and the tries that A and B have left."""
        found = dict(re.findall(r"BOOT_(\w+)=([\w ]+)", self.peek((1 << 20) + 4, 508).decode("latin-1")))
        return found["ORDER"], int(found["A_LEFT"]), int(found["B_LEFT"])

    def copy_out(self, name):
        (self.path.parent / name).write_bytes(self.read(name))
        return self.path.parent / name

    @property
    def report(self):
        return self.read("doortally-report.txt").decode("utf-8-sig")


class Machine:
    """Runs a board from `generic_board` or `raspberry_pi_3`, through its restarts, until its power is cut.

    The image has no login, so the tests look inside through systemd's debug shell on the serial port.
    """

    def __init__(self, card, hardware, files=()):
        self._log, self._calls = card.path.with_name(f"console-{time.time_ns()}.log"), 0
        with self._log.open("wb") as log:
            command = [program("qemu-system-aarch64"), "-nodefaults", "-display", "none", *hardware]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, pass_fds=files)

    @property
    def console(self):
        return self._log.read_text(errors="replace")

    @property
    def slots_started(self):
        return re.findall(r"doortally: starting slot (\w)", self.console)

    def _expect(self, pattern):
        """In what it has said since it last started."""

        def found():
            text = self.console
            assert self._process.poll() is None, f"the machine stopped:\n{text[-3000:]}"
            return re.search(pattern, text.rpartition("\nU-Boot 20")[2], re.DOTALL) or time.sleep(0.3)

        return wait_for(found, PATIENCE, lambda: f"{pattern} in {self._log}")

    def run(self, script):
        """What a shell script prints. It must succeed."""
        self._expect(r"# $|# \x1b|<<\d")
        self._calls += 1
        encoded, mark = base64.b64encode(script.encode()).decode(), self._calls
        line = f'echo "<<$(({mark}))"; echo {encoded} | base64 -d | sh -e 2>&1 | cat; '
        line += f'echo "${{PIPESTATUS[2]}} {mark}>>"'
        self._process.stdin.write(line.encode() + b"\n")
        self._process.stdin.flush()
        output, status = self._expect(rf"<<{mark}\n(.*?)(\d+) {mark}>>").groups()
        assert status == "0", f"{script}\n{output}"
        return output.strip()

    def wait_until(self, test):
        self.run(f"until {test}; do sleep 5; done")

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            with suppress(AssertionError):
                print(self.run("journalctl --no-pager -n 150"))
        self.cut_power()

    def cut_power(self):
        self._process.kill()
        self._process.wait()
        self._process.stdin.close()


def boot_options(console, *more):
    """Those that let the tests look inside, and give a slow machine time."""
    options = [
        f"console={console} quiet systemd.show_status=no",
        f"systemd.default_device_timeout_sec={PATIENCE} systemd.default_timeout_start_sec={PATIENCE}",
        f"systemd.debug_shell={console} systemd.mask=serial-getty@{console}.service",
    ]
    return " ".join([*options, *more])


def generic_hardware(card, megabytes):
    """QEMU's own board, which is several times quicker than its Raspberry Pi."""
    return [
        *f"-M virt -cpu cortex-a53 -m {megabytes} -serial stdio".split(),
        # The watchdog is armed as on a board, but a busy host must not trip it.
        *("-device", "i6300esb", "-action", "watchdog=none"),
        # A killed QEMU loses nothing that it has been given, so the host need not wait for its own disk.
        *("-drive", f"file={card.path},format=raw,if=virtio,cache=unsafe"),
        *("-device", "virtio-net-pci,netdev=guest,romfile="),
    ]


def generic_board(card, megabytes, *options):
    """Its U-Boot runs the card's boot script, and finds cmdline.txt in the device tree, as on a Pi."""
    tree, loader = card.path.with_name("board.dtb"), BUILD / "bootloader/usr/lib/u-boot/qemu_arm64/u-boot.bin"
    dump = f"-nodefaults -display none -M virt,dumpdtb={tree} -cpu cortex-a53 -m {megabytes} -bios {loader}"
    subprocess.run([program("qemu-system-aarch64"), *dump.split()], check=True, capture_output=True)
    line = f"{card.read('cmdline.txt').decode().strip()} {boot_options('ttyAMA0', *options)}"
    subprocess.run([program("fdtput"), "-ts", tree, "/chosen", "bootargs", line], check=True)
    subprocess.run([program("dtc"), "-q", "-I", "dtb", "-O", "dtb", "-o", tree, tree], check=True)
    return [*generic_hardware(card, megabytes), "-bios", loader, "-dtb", tree]


def raspberry_pi_3(card, *options):
    """In place of the Pi's own firmware, QEMU starts the card's U-Boot, with the card's device tree."""
    loader = re.search(r"(?m)^kernel=(\S+)", card.read("config.txt").decode())[1]
    # QEMU's watchdog resets the board as soon as it is armed, and it has no graphics processor.
    line = boot_options("ttyS1", "maxcpus=1 modprobe.blacklist=bcm2835_wdt,vc4", *options)
    return [
        *("-M", "raspi3b", "-accel", "tcg,thread=single", "-serial", "null", "-serial", "stdio"),
        *("-kernel", card.copy_out(loader), "-dtb", card.copy_out("bcm2837-rpi-3-b.dtb")),
        *("-append", f"{card.read('cmdline.txt').decode().strip()} {line}"),
        *("-drive", f"file={card.path},format=raw,if=sd,cache=unsafe"),
    ]


def serving(*ports):
    """A network on which these ports of the guest appear on loopback."""
    forwards = "".join(f",hostfwd=tcp:127.0.0.1:{port}-:{port}" for port in ports)
    return ["-netdev", f"user,id=guest,restrict=on{forwards}"]


class Neighbour:
    """A network on which a port of loopback appears at another device, which answers to `name` by mDNS."""

    def __init__(self, name, port):
        self._question = b"".join(bytes([len(part)]) + part.encode() for part in name.split("."))
        self._socket, self._plug = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.files = [self._plug.fileno()]
        forward = f"guestfwd=tcp:{NEIGHBOUR}:{port}-cmd:{program('socat')} - TCP:127.0.0.1:{port}"
        devices = [f"user,id=router,restrict=on,{forward}", f"socket,id=neighbour,fd={self.files[0]}"]
        devices += [f"hubport,hubid=0,id=to-{end},netdev={end}" for end in ("router", "neighbour")]
        self.hardware = [word for d in [*devices, "hubport,hubid=0,id=guest"] for word in ("-netdev", d)]
        threading.Thread(target=self._answer, daemon=True).start()

    def _answer(self):
        address = socket.inet_aton(NEIGHBOUR)
        dns = struct.pack("!6H", 0, 0x8400, 0, 1, 0, 0) + self._question
        dns += struct.pack("!BHHIH4s", 0, 1, 0x8001, 120, 4, address)
        udp = struct.pack("!4H", 5353, 5353, 8 + len(dns), 0) + dns
        ip = struct.pack("!HHIBBH4s4B", 0x4500, 20 + len(udp), 0, 255, 17, 0, address, 224, 0, 0, 251)
        checksum = struct.pack("!H", -sum(struct.unpack("!10H", ip)) % 0xFFFF)
        frame = bytes.fromhex("01005e0000fb 520000000064 0800") + ip[:10] + checksum + ip[12:] + udp
        while True:
            if self._question in self._socket.recv(65536):
                self._socket.send(frame)
