"""TLS to a camera that signs its own certificate: the first one is remembered, and any other is refused.

FFmpeg can only check a certificate's authority, name and dates, and a camera's are rarely right. So the TLS
connection is made here, and FFmpeg reaches it through a port on loopback.
"""

import hashlib
import logging
import select
import socket
import ssl
import threading
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from doortally.config.camera_url import CameraUrl
from doortally.node.sources.live import CameraError
from doortally.system.files import replace_file

log = logging.getLogger(__name__)

_CHUNK = 1 << 16


class CertificatePin:
    """Decides whether a certificate is the camera's. Fingerprints are SHA-256, in lower-case hexadecimal.

    If the installer has `accepted` any, only those pass. What passes is remembered in `folder`, or only in
    memory if there is none or it is `read_only`.
    """

    def __init__(
        self, folder: Path | None = None, accepted: Collection[str] = (), *, read_only: bool = False
    ) -> None:
        self._folder, self._accepted, self._read_only = folder, accepted, read_only
        self._known: str | None = None

    def verify(self, url: CameraUrl, certificate: bytes) -> None:
        shown = hashlib.sha256(certificate).hexdigest()
        path = self._folder and self._folder / f"camera-{url.socket_address[0].lower()}-{url.port}.sha256"
        known = self._known = self._known or (_read(path) if path else None)
        if shown not in (self._accepted or [shown if known is None else known]):
            raise CameraError(
                "has a new certificate, so something else may be posing as it; if you have reset or replaced "
                f"the camera, accept it with the key `certificate: {shown}`, or --certificate for `run`"
            )
        if shown != known:
            self._known = shown
            log.info("%s: from now on, only its certificate %s is trusted", url, shown)
            if path and not self._read_only:
                _write(path, shown)


def _read(path: Path) -> str | None:
    try:
        return path.read_text("ascii", "replace").strip()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise CameraError(f"cannot be verified ({path}: {error.strerror}); check that file") from None


def _write(path: Path, fingerprint: str) -> None:
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        replace_file(path, f"{fingerprint}\n".encode())
    except OSError as error:
        log.warning("%s cannot be written (%s), so a restart forgets the certificate", path, error.strerror)


def _context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # The pin does the checking.
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    # Cameras outlive their TLS versions, and the alternative to an old one is no TLS at all.
    context.set_ciphers("HIGH:!aNULL:@SECLEVEL=0")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        context.minimum_version = ssl.TLSVersion.TLSv1
    return context


@contextmanager
def tunnel(url: CameraUrl, pin: CertificatePin, timeout: float) -> Iterator[CameraUrl]:
    """Yields a plain address on loopback that leads to the camera. Each connection is verified anew."""
    context = _context()
    failures: list[Exception] = []
    closed = threading.Event()

    def carry(near: socket.socket) -> None:
        with near:
            try:
                plain = socket.create_connection(url.socket_address, timeout)
                with context.wrap_socket(plain, server_hostname=url.socket_address[0]) as far:
                    pin.verify(url, far.getpeercert(binary_form=True) or b"")
                    with suppress(OSError):
                        _relay(near, far, closed)
            except (OSError, CameraError) as error:
                failures.append(error)

    def accept() -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=carry, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, name=f"tunnel to {url}", daemon=True).start()
        try:
            yield replace(
                url, scheme=url.scheme[:-1], host="127.0.0.1", stated_port=listener.getsockname()[1]
            )
        except Exception:
            # FFmpeg saw only that its connection was closed.
            if failures:
                raise failures[0] from None
            raise
        finally:
            closed.set()
            # This ends `accept`, which closing alone would not.
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)


def _relay(near: socket.socket, far: ssl.SSLSocket, closed: threading.Event) -> None:
    """Copies both ways until either side closes."""
    patience = far.gettimeout()
    while not closed.is_set():
        for side in [far] if far.pending() else select.select([near, far], [], [], 1)[0]:
            # A TLS record may hold no data, and waiting for one that does would hold up the other side.
            far.settimeout(0)
            try:
                data = side.recv(_CHUNK)
            except ssl.SSLWantReadError:
                continue
            if not data:
                return
            far.settimeout(patience)
            (far if side is near else near).sendall(data)
