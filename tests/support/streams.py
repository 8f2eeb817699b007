"""Cameras on loopback: an MJPEG server, and a real RTSP server (mediamtx) with something to feed it."""

import base64
import contextlib
import signal
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import cv2
import numpy as np

from doortally.lab.simulation.doorway import Scene
from support.broker import free_port, wait_for
from support.needs import program

PART = "--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {length}\r\n\r\n"


class Lens:
    """What a camera sees. Set `show` to a function of the seconds since then, which gives a BGR picture."""

    def __init__(self, show=None, size=(320, 240), fps=10):
        self.size, self.fps = size, fps
        self.room = Scene([], size).draw
        self.show = show or self.room

    @property
    def show(self):
        return self._showing[0]

    @show.setter
    def show(self, draw):
        self._showing = draw, time.monotonic()

    def pictures(self, stopped):
        due = time.monotonic()
        while not stopped.wait(max(0, due - time.monotonic())):
            due = max(due + 1 / self.fps, time.monotonic())
            draw, since = self._showing
            yield np.ascontiguousarray(draw(time.monotonic() - since))


class MjpegCamera:
    """Serves /video, /still.jpg and a web page at any other path. It can stall, and be unplugged."""

    def __init__(self, lens=None, login=None, part=PART):
        self.lens = lens or Lens()
        self.login, self.part = login, part
        self.port = free_port()
        self.name = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.name}/video"
        self.stalled = False
        self.connections = 0

    def __enter__(self):
        self.plug_in()
        return self

    def __exit__(self, *_):
        self.unplug()

    def stall(self):
        self.stalled = True

    def resume(self):
        self.stalled = False

    def plug_in(self):
        camera, self._unplugged = self, threading.Event()

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                with contextlib.suppress(OSError):
                    camera._serve(self)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def unplug(self):
        self._unplugged.set()
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, request):
        def answer(status, kind, body=b"", **headers):
            request.send_response(status)
            if body:
                request.send_header("Content-Length", len(body))
            for name, value in {"Content-Type": kind, **headers}.items():
                request.send_header(name.replace("_", "-"), value)
            request.end_headers()
            request.wfile.write(body)

        self.connections += 1
        expected = self.login and f"Basic {base64.b64encode(self.login.encode()).decode()}"
        if expected and request.headers["Authorization"] != expected:
            return answer(401, "text/plain", WWW_Authenticate='Basic realm="camera"')
        if request.path.startswith("/still"):
            return answer(200, "image/jpeg", cv2.imencode(".jpg", self.lens.show(0))[1].tobytes())
        if not request.path.startswith("/video"):
            return answer(200, "text/html", b"<html><body>Welcome to your camera</body></html>")
        answer(200, "multipart/x-mixed-replace; boundary=frame")
        for picture in self.lens.pictures(self._unplugged):
            if not self.stalled:
                jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
                head = self.part.format(length=len(jpeg))
                request.wfile.write(head.encode() + jpeg + b"\r\n")


class RtspCamera:
    """mediamtx, fed H.264 with a key frame every two seconds. It can stall, and be unplugged."""

    def __init__(self, folder, lens=None, login=None, quality=None, udp=False, tls=None):
        self.lens = lens or Lens()
        self.port = free_port()
        self.name = f"rtsp://127.0.0.1:{self.port}"
        self.url = f"{self.name}/door"
        self._quality = quality or {"crf": "24"}
        self._program = program("mediamtx")
        self.tls_port, rtp_port = free_port(), free_port() & ~1
        secure = tls and f"rtspEncryption: optional\nrtspServerKey: {tls.key}\nrtspServerCert: {tls.cert}"
        user, _, password = (login or "any").partition(":")
        self._config = folder / f"mediamtx-{self.port}.yml"
        self._config.write_text(
            f"""
logLevel: error
rtspAddress: 127.0.0.1:{self.port}
rtspsAddress: 127.0.0.1:{self.tls_port}
rtpAddress: 127.0.0.1:{rtp_port}
rtcpAddress: 127.0.0.1:{rtp_port + 1}
rtspTransports: {"[tcp, udp]" if udp else "[tcp]"}
{secure or ""}
readTimeout: 60s
rtmp: false
hls: false
webrtc: false
srt: false
authInternalUsers:
  - {{user: any, permissions: [{{action: publish}}]}}
  - {{user: {user}, pass: "{password}", permissions: [{{action: read}}]}}
paths: {{door: , spare: }}
"""
        )

    def __enter__(self):
        self.plug_in()
        return self

    def __exit__(self, *_):
        self.unplug()

    def stall(self):
        self._server.send_signal(signal.SIGSTOP)

    def resume(self):
        self._server.send_signal(signal.SIGCONT)

    def plug_in(self):
        self._server = subprocess.Popen([self._program, self._config], cwd=self._config.parent)
        wait_for(self._listening)
        self._unplugged, publishing = threading.Event(), threading.Event()
        self._feeder = threading.Thread(target=self._feed, args=(publishing,), daemon=True)
        self._feeder.start()
        assert publishing.wait(60)

    def unplug(self):
        self._unplugged.set()
        self._server.kill()
        self._server.wait()
        self._feeder.join()

    def _listening(self):
        assert self._server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _feed(self, publishing):
        lens = self.lens
        options = {"preset": "superfast", "tune": "zerolatency", "g": str(2 * lens.fps), **self._quality}
        with (
            contextlib.suppress(av.FFmpegError),
            av.open(self.url, "w", "rtsp", {"rtsp_transport": "tcp"}) as output,
        ):
            stream = output.add_stream("libx264", lens.fps, options)
            stream.width, stream.height = lens.size
            stream.codec_context.thread_count = 1
            for picture in lens.pictures(self._unplugged):
                planes = cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420)
                output.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
                publishing.set()
