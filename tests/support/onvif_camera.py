"""A stand-in ONVIF camera. As a script, in a network namespace, it runs a command beside two of them."""

import base64
import hashlib
import re
import socket
import subprocess
import sys
import threading
import time
import uuid
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

ENVELOPE = """<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"
xmlns:tds="http://www.onvif.org/ver10/device/wsdl" xmlns:trt="http://www.onvif.org/ver10/media/wsdl"
xmlns:tr2="http://www.onvif.org/ver20/media/wsdl"
xmlns:tt="http://www.onvif.org/ver10/schema" xmlns:dn="http://www.onvif.org/ver10/network/wsdl"
xmlns:a="http://schemas.xmlsoap.org/ws/2004/08/addressing"
xmlns:d="http://schemas.xmlsoap.org/ws/2005/04/discovery"><s:Header>{}</s:Header><s:Body>{}</s:Body>
</s:Envelope>"""
FAULT = """<s:Fault><s:Code><s:Value>s:Sender</s:Value></s:Code>
<s:Reason><s:Text xml:lang="en">Sender not Authorized</s:Text></s:Reason></s:Fault>"""
SIZES = {"main": (2560, 1440), "sub": (640, 480), "tiny": (320, 240)}


def tags(**values):
    return "".join(f"<tt:{name}>{value}</tt:{name}>" for name, value in values.items())


def profile(token, width, height, codec="H264", media2=False):
    """The older media service leaves out the encoder of H.265."""
    encoder = tags(
        Encoding=codec, Resolution=tags(Width=width, Height=height), RateControl=tags(FrameRateLimit=15)
    )
    lens = tags(SourceToken="lens")
    if media2:
        parts = f"<tr2:VideoSource>{lens}</tr2:VideoSource><tr2:VideoEncoder>{encoder}</tr2:VideoEncoder>"
        return (
            f'<tr2:Profiles token="{token}"><tr2:Configurations>{parts}</tr2:Configurations></tr2:Profiles>'
        )
    parts = tags(VideoSourceConfiguration=lens) + tags(VideoEncoderConfiguration=encoder) * (codec == "H264")
    return f'<trt:Profiles token="{token}">{parts}</trt:Profiles>'


def has_digest(header, password):
    def md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    got = defaultdict(str, re.findall(r'(\w+)="?([^",]*)', header))
    secret, request = md5("admin", "camera", password), md5("POST", got["uri"])
    return got["response"] == md5(secret, "1234", got["nc"], got["cnonce"], "auth", request)


def logged_in(request, password):
    found = [re.search(rf":{name}[^>]*>([^<]+)<", request) for name in ("Nonce", "Created", "Password")]
    if not all(found):
        return False
    nonce, created, digest = (each[1] for each in found)
    return hashlib.sha1(base64.b64decode(nonce) + (created + password).encode()).digest() == base64.b64decode(
        digest
    )


def answer(request, host, port, password, codec="H264", media=("ver10",), sizes=SIZES):
    if "GetSystemDateAndTime" in request:
        now = time.gmtime()
        utc = tags(
            Time=tags(Hour=now[3], Minute=now[4], Second=now[5]),
            Date=tags(Year=now[0], Month=now[1], Day=now[2]),
        )
        date = tags(DateTimeType="Manual", DaylightSavings="false", UTCDateTime=utc)
        return "tds:GetSystemDateAndTime", f"<tds:SystemDateAndTime>{date}</tds:SystemDateAndTime>"
    if "GetServices" in request:
        return "tds:GetServices", "".join(
            f"<tds:Service><tds:Namespace>http://www.onvif.org/{version}/media/wsdl</tds:Namespace>"
            f"<tds:XAddr>http://{host}:{port}/{version}</tds:XAddr></tds:Service>"
            for version in media
        )
    if password and not logged_in(request, password):
        return None
    if "GetProfiles" in request:
        profiles = (profile(token, *size, codec, "ver20/media" in request) for token, size in sizes.items())
        return "trt:GetProfiles", "".join(profiles)
    token = re.search(r"ProfileToken>(\w+)<", request)[1]
    login = f"admin:{password}@" if password else ""
    return "trt:GetStreamUri", f"<trt:MediaUri>{tags(Uri=f'rtsp://{login}{host}:554/{token}')}</trt:MediaUri>"


@contextmanager
def onvif_camera(host="127.0.0.1", password=None, digest=None, **offers):
    """Yields its port. `password` is checked by WS-Security, and `digest` is one for HTTP Digest."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = self.rfile.read(int(self.headers["Content-Length"])).decode()
            if digest and not has_digest(self.headers.get("Authorization", ""), digest):
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Digest realm="camera", nonce="1234", qop="auth"')
                self.end_headers()
                return
            found = answer(request, *self.server.server_address, password, **offers)
            body = ENVELOPE.format("", "<{0}Response>{1}</{0}Response>".format(*found) if found else FAULT)
            self.send_response(200 if found else 400)
            self.send_header("Content-Type", "application/soap+xml")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingTCPServer((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def answer_probes(listener, host, ports):
    while True:
        probe, sender = listener.recvfrom(65536)
        asked = re.search(r"MessageID>([^<]+)<", probe.decode())[1]
        for name, port in ports.items():
            header = (
                f"<a:MessageID>{uuid.uuid4().urn}</a:MessageID><a:RelatesTo>{asked}</a:RelatesTo>"
                "<a:To>http://schemas.xmlsoap.org/ws/2004/08/addressing/role/anonymous</a:To>"
                "<a:Action>http://schemas.xmlsoap.org/ws/2005/04/discovery/ProbeMatches</a:Action>"
            )
            body = (
                f"<d:ProbeMatches><d:ProbeMatch><a:EndpointReference><a:Address>urn:uuid:{port}</a:Address>"
                "</a:EndpointReference><d:Types>dn:NetworkVideoTransmitter</d:Types>"
                f"<d:Scopes>onvif://www.onvif.org/name/{name}</d:Scopes>"
                f"<d:XAddrs>http://[fe80::1]/onvif http://{host}:{port}/onvif/device_service</d:XAddrs>"
                "<d:MetadataVersion>1</d:MetadataVersion></d:ProbeMatch></d:ProbeMatches>"
            )
            listener.sendto(ENVELOPE.format(header, body).encode(), sender)


def main(command):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], "not isolated"
    host = "192.0.2.10"
    for step in ("link set lo up multicast on", f"address add {host}/24 dev lo"):
        subprocess.run(["ip", *step.split()], check=True)
    listener = socket.socket(type=socket.SOCK_DGRAM)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(("", 3702))
    group = socket.inet_aton("239.255.255.250") + socket.inet_aton(host)
    listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group)
    with onvif_camera(host) as open_port, onvif_camera(host, "hunter2") as locked_port:
        ports = {"Front%20door%1B": open_port, "Locked": locked_port}
        threading.Thread(target=answer_probes, args=(listener, host, ports), daemon=True).start()
        return subprocess.run(command, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
