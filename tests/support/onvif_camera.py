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
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

ENVELOPE = """<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"
xmlns:tds="http://www.onvif.org/ver10/device/wsdl" xmlns:trt="http://www.onvif.org/ver10/media/wsdl"
xmlns:tt="http://www.onvif.org/ver10/schema" xmlns:dn="http://www.onvif.org/ver10/network/wsdl"
xmlns:a="http://schemas.xmlsoap.org/ws/2004/08/addressing"
xmlns:d="http://schemas.xmlsoap.org/ws/2005/04/discovery"><s:Header>{}</s:Header><s:Body>{}</s:Body>
</s:Envelope>"""
FAULT = """<s:Fault><s:Code><s:Value>s:Sender</s:Value></s:Code>
<s:Reason><s:Text xml:lang="en">Sender not Authorized</s:Text></s:Reason></s:Fault>"""
SIZES = {"main": (2560, 1440), "sub": (640, 480), "tiny": (320, 240)}


def tags(**values):
    return "".join(f"<tt:{name}>{value}</tt:{name}>" for name, value in values.items())


def profile(token, width, height):
    encoder = tags(
        Name=token,
        UseCount=1,
        Encoding="H264",
        Resolution=tags(Width=width, Height=height),
        Quality=3,
        RateControl=tags(FrameRateLimit=15, EncodingInterval=1, BitrateLimit=512),
    )
    encoder = f'<tt:VideoEncoderConfiguration token="{token}">{encoder}</tt:VideoEncoderConfiguration>'
    return f'<trt:Profiles token="{token}">{tags(Name=token)}{encoder}</trt:Profiles>'


def logged_in(request, password):
    found = [re.search(rf":{name}[^>]*>([^<]+)<", request) for name in ("Nonce", "Created", "Password")]
    if not all(found):
        return False
    nonce, created, digest = (each[1] for each in found)
    return hashlib.sha1(base64.b64decode(nonce) + (created + password).encode()).digest() == base64.b64decode(
        digest
    )


def answer(request, host, port, password):
    if "GetSystemDateAndTime" in request:
        now = time.gmtime()
        utc = tags(
            Time=tags(Hour=now[3], Minute=now[4], Second=now[5]),
            Date=tags(Year=now[0], Month=now[1], Day=now[2]),
        )
        date = tags(DateTimeType="Manual", DaylightSavings="false", UTCDateTime=utc)
        return "tds:GetSystemDateAndTime", f"<tds:SystemDateAndTime>{date}</tds:SystemDateAndTime>"
    if "GetServices" in request:
        return "tds:GetServices", (
            "<tds:Service><tds:Namespace>http://www.onvif.org/ver10/media/wsdl</tds:Namespace>"
            f"<tds:XAddr>http://{host}:{port}/media</tds:XAddr></tds:Service>"
        )
    if password and not logged_in(request, password):
        return None
    if "GetProfiles" in request:
        return "trt:GetProfiles", "".join(profile(token, *size) for token, size in SIZES.items())
    token = re.search(r"ProfileToken>(\w+)<", request)[1]
    login = f"admin:{password}@" if password else ""
    return "trt:GetStreamUri", f"<trt:MediaUri>{tags(Uri=f'rtsp://{login}{host}:554/{token}')}</trt:MediaUri>"


@contextmanager
def onvif_camera(host="127.0.0.1", password=None):
    """Yields its port."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = self.rfile.read(int(self.headers["Content-Length"])).decode()
            found = answer(request, *self.server.server_address, password)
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
