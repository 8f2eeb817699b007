"""Pages under test: a client, a certificate, and nodes that film whoever is sent past them."""

import datetime
import http.client
import ipaddress
import json
import ssl
import threading
import time
from base64 import b64encode
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlsplit

import numpy as np
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from doortally.app.coordinator import attach
from doortally.config.services import WebConfig
from doortally.config.values import Address
from doortally.system.passwords import hash_password
from support.broker import wait_for
from support.site import coordinator, uplink

LOOPBACK = WebConfig(listen=Address("127.0.0.1", 0))
PASSWORD, READER_PASSWORD, VIEWER_PASSWORD = "correct horse é", "only reads", "only looks"
NAMES = ['Café "A" <b>', "=1+1", "a/b+#", "<img src=x onerror=alert(1)>", "{{ 1 + 1 }} \\n"]


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Client:
    """Sends exactly the headers that it is given, as a browser would not."""

    def __init__(self, url, ca=None):
        self.url, self.port, self.headers = url, urlsplit(url).port, {}
        self._context = ca and ssl.create_default_context(cafile=ca)

    def ask(self, path, body=None, *, method=None, login=None, **headers):
        """GETs, or POSTs `body` as JSON. In the names of `headers`, _ stands for -."""
        sent = {"Content-Type": "application/json"} if body is not None else {}
        if login:
            sent["Authorization"] = "Basic " + b64encode(":".join(login).encode()).decode()
        sent |= self.headers | {name.replace("_", "-"): value for name, value in headers.items()}
        data = body if isinstance(body, bytes | None) else json.dumps(body)
        if self._context:
            connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=self._context)
        else:
            connection = http.client.HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request(method or ("GET" if body is None else "POST"), path, data, sent)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def json(self, path, body=None):
        answer = self.ask(path, body)
        assert answer.status == 200, answer.body
        return answer.json

    def log_in(self, username="admin", password=PASSWORD):
        answer = self.ask("/login", {"username": username, "password": password})
        if answer.status == 200:
            self.headers["Cookie"] = answer.headers["Set-Cookie"].partition(";")[0]
        return answer


def secured(folder):
    """A page on loopback with TLS and every login. Each call writes a new certificate, which signs itself."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=page")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(1))
        .not_valid_after(now + datetime.timedelta(365))
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / "page.crt").write_bytes(certificate.public_bytes(pem))
    (folder / "page.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return WebConfig(
        listen=LOOPBACK.listen,
        cert=folder / "page.crt",
        key=folder / "page.key",
        password_hash=hash_password(PASSWORD),
        reader_hash=hash_password(READER_PASSWORD),
        viewer_hash=hash_password(VIEWER_PASSWORD),
    )


@contextmanager
def served(broker, state_dir=None, *, web=LOOPBACK, **settings):
    """A coordinator with everything attached. `.page` is a client of its page."""
    with coordinator(broker, state_dir, web=web, **settings) as service, attach(service) as url:
        assert service.wait_ready(60)
        service.page = url and Client(url, web.cert)
        yield service


@cache
def real_pack():
    from doortally.face.pack import load_pack

    return load_pack("lbp")


@contextmanager
def filming(broker, direction="in", state_dir=None, *, web=LOOPBACK, **settings):
    """A running node on the real pipeline. `.walk(person)` sends someone past, and gives the verdict."""
    from doortally.app.node import attach_node
    from doortally.lab.simulation.doorway import Scene, SimulatedCamera, Walker
    from doortally.lab.simulation.faces import FaceModel
    from doortally.node.service import Node

    scene, stop, closed = Scene([]), threading.Event(), []
    with uplink(broker, direction, state_dir, pack=real_pack(), web=web, **settings) as link:
        node = Node(link.node, SimulatedCamera(scene, 3600), real_pack(), link)
        node.on_closed.append(closed.append)
        began = time.monotonic()

        def walk(person=0, **how):
            head = FaceModel.load().head(np.random.default_rng(person))
            closed.clear()
            scene.walkers.append(Walker(head, time.monotonic() - began + 0.3, **{"speed": 1.6} | how))
            return wait_for(lambda: [t.verdict for t in closed if t.verdict != "too_brief"], 120)[0]

        with attach_node(node, state_dir) as url:
            node.walk, node.page = walk, url and Client(url, web.cert)
            thread = threading.Thread(target=node.run, args=[stop])
            thread.start()
            try:
                yield node
            finally:
                stop.set()
                thread.join()
