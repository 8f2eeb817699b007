"""The bad habits of real cameras, put in front of a good server, and a server that gives one set answer."""

import contextlib
import hashlib
import re
import socket
import socketserver
import ssl
import subprocess
import threading
import time

from support.broker import free_port
from support.needs import program


@contextlib.contextmanager
def serving(handle):
    """Yields the port of a server that calls `handle` with each connection."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError):
                handle(self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def relay(camera, asking=lambda data: data, answering=lambda data: data):
    """A handler for `serving` that passes everything on, through these two functions."""

    def pump(source, target, change):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                target.sendall(change(data))
        for side in source, target:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(side, socket.SHUT_RDWR)

    def handle(near):
        with socket.create_connection(("127.0.0.1", camera.port)) as far:
            threading.Thread(target=pump, args=(far, near, answering), daemon=True).start()
            pump(near, far, asking)

    return handle


def answers_with_udp(request):
    port = free_port() & ~1
    return re.sub(rb"RTP/AVP/TCP[^\r]*", b"RTP/AVP;unicast;client_port=%d-%d" % (port, port + 1), request)


def late(seconds, when):
    def change(data):
        if when(data):
            time.sleep(seconds)
        return data

    return change


class SelfSigned:
    """A certificate as a camera makes it: for no host's name, and long expired."""

    def __init__(self, folder, name):
        self.cert, self.key = folder / f"{name}.crt", folder / f"{name}.key"
        command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=IPC -days 1"
        subprocess.run(
            [
                program("faketime"),
                "2015-01-01",
                "openssl",
                *command.split(),
                "-out",
                self.cert,
                "-keyout",
                self.key,
            ],
            check=True,
            capture_output=True,
        )
        self.fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(self.cert.read_text())).hexdigest()
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(self.cert, self.key)
