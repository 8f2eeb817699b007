"""Live sources: real servers on loopback, and stand-ins for the cameras that need hardware."""

import errno
import importlib.machinery
import os
import socket
import sys
import threading
import time
import types
from pathlib import Path
from urllib.parse import quote

import av
import cv2
import numpy as np
import pytest

from doortally.errors import DoortallyError, UsageError
from doortally.lab.simulation.doorway import Scene, SimulatedCamera
from doortally.node.sources import Capture, live, open_source, streams, usb, waiting
from doortally.node.sources.picamera import pi_camera
from support.broker import free_port, wait_for
from support.streams import Lens, MjpegCamera, RtspCamera

PASSWORD = "s3c#r@t!x"


@pytest.fixture(params=["mjpeg", "rtsp"])
def make_camera(request, tmp_path):
    return lambda **options: (
        MjpegCamera(**options) if request.param == "mjpeg" else RtspCamera(tmp_path, **options)
    )


def failure(address):
    with open_source(address, "--entry") as source, pytest.raises(DoortallyError) as raised:
        source.expect_picture()
    return str(raised.value)


def test_a_slow_reader_gets_a_recent_frame_and_the_rest_are_counted(make_camera, monkeypatch):
    monkeypatch.setattr(waiting, "MAX_WAIT", 0.3)
    drawn = []

    def count_up(_):
        drawn.append(None)
        return np.full((240, 320, 3), 30 + 2 * len(drawn) % 200, np.uint8)

    with make_camera(lens=Lens(count_up)) as camera, open_source(camera.url) as source:
        first = wait_for(lambda: source.read(timeout=1))
        wait_for(lambda: source.dropped >= 15)
        asked = time.monotonic()
        second = wait_for(lambda: source.read(timeout=1))
    levels = [int(frame.colour()[100, 100, 1]) for frame in (first, second)]
    assert (levels[1] - levels[0]) % 200 >= 2 * 14
    assert first.time < second.time == pytest.approx(asked, abs=3)
    assert second.gray.shape == (240, 320)


@pytest.mark.parametrize(
    "part",
    [
        "--frame\r\nContent-Type: image/jpeg\r\n\r\n",
        "\r\n--frame\r\ncontent-length: {length}\r\nX-Timestamp: 1.5\r\ncontent-type: image/jpeg\r\n\r\n",
        "--frame\nContent-type: image/jpeg\nContent-length: {length}\n\n",
        "--frame\r\nContent-Type: image/jpg\r\nContent-Length: {length}\r\n\r\n",
        "--frame\r\nContent-Length: {length}\r\n\r\n",
        "frame\r\nContent-Type: image/jpeg\r\n\r\n",
        "",
    ],
)
def test_mjpeg_as_cameras_really_send_it(part):
    with MjpegCamera(Lens(fps=30), part=part) as camera, open_source(camera.url) as source:
        source.expect_picture()
        assert [wait_for(lambda: source.read(timeout=1)).gray.shape for _ in range(4)] == [(240, 320)] * 4
        assert source.reopened == 0


def test_frames_that_nobody_wants_are_not_drops():
    with MjpegCamera(Lens(fps=30)) as camera, open_source(camera.url) as source:
        source.expect_picture()
        assert source.read(lambda _: False, timeout=1) is None
        assert source.dropped == 0


def test_a_password_works_as_typed_and_is_in_no_message(make_camera):
    with make_camera(login=f"admin:{PASSWORD}") as camera:
        for password in (PASSWORD, quote(PASSWORD, safe="")):
            with open_source(camera.url.replace("//", f"//admin:{password}@")) as source:
                source.expect_picture()
                assert source.name == camera.name
        wrong = failure(camera.url.replace("//", "//admin:wrong@"))
    assert wrong == f"--entry: {camera.name} refused the login; check the user and password"
    gone = failure(camera.url.replace("//", f"//admin:{PASSWORD}@"))
    assert (
        gone == f"--entry: {camera.name} cannot be read (Connection refused); check the address and the cable"
    )


def test_a_refused_login_is_not_tried_again_at_once():
    with MjpegCamera(login="admin:right") as camera, open_source(camera.url) as source:
        wait_for(lambda: source.problem)
        tried = camera.connections
        time.sleep(1.5)
        assert camera.connections == tried


def test_an_address_that_is_no_stream_says_so(tmp_path):
    with MjpegCamera() as camera:
        for path in ("/index.html", "/still.jpg", "/still"):
            assert "is not a live video stream" in failure(camera.url.replace("/video", path))
    with RtspCamera(tmp_path) as camera:
        assert "check the path" in failure(camera.url + "s")
    assert "No such file" in failure("/dev/video99")


def test_a_server_that_never_speaks_times_out(monkeypatch):
    monkeypatch.setattr(streams, "OPEN_TIMEOUT", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as server:
        for scheme in ("rtsp", "http"):
            assert "does not answer" in failure(f"{scheme}://127.0.0.1:{server.getsockname()[1]}/")


def test_a_proxy_in_the_environment_is_not_used(monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.delenv("no_proxy", raising=False)
    with MjpegCamera() as camera, open_source(camera.url) as source:
        assert wait_for(lambda: source.read(timeout=1)).gray.shape == (240, 320)


def test_a_decoder_that_falls_behind_skips_to_a_key_frame(tmp_path, monkeypatch):
    SimulatedCamera(Scene([], (160, 120)), 12).record(tmp_path / "a.mp4")
    # Each picture of this 10 fps stream now takes a quarter of a second.
    ticks = iter(np.arange(0, 1000, 0.25))
    monkeypatch.setattr(streams, "time", types.SimpleNamespace(monotonic=lambda: next(ticks)))
    with av.open(tmp_path / "a.mp4") as container:
        decoded = [grab is not None for grab in streams.grabs_of(container, Capture())]
    assert all(decoded[::20])
    assert sum(decoded) * 0.25 < 12 + streams._MAX_BACKLOG + 0.25


def test_other_kinds_of_address_are_refused():
    for source, remedy in (
        ("ftp://a:hunter2@cam.example/x", "use rtsp://"),
        ("picamera:front", "picamera:0"),
    ):
        with pytest.raises(UsageError, match=remedy) as raised:
            open_source(source)
        assert "hunter2" not in str(raised.value)


class FakePicamera2:
    """The calls that the driver makes, as Picamera2 documents them. Its rows are padded."""

    sensor_resolution = (3280, 2464)
    busy = False
    calls = None
    dead = None

    @staticmethod
    def global_camera_info():
        return [{"Model": "imx219", "Num": 0, "Id": "/base/soc/i2c0mux/i2c@1/imx219@10"}]

    def __init__(self, number):
        if self.busy:
            reading, self.notifyme_w = os.pipe()
            os.close(reading)
            raise RuntimeError("Camera __init__ sequence did not complete.")

    def create_video_configuration(self, **streams):
        return streams

    def configure(self, configuration):
        self._configuration = configuration

    def camera_configuration(self):
        return self._configuration

    def start(self):
        self.calls.append("start")

    def capture_array(self, name, wait):
        if self.dead.wait(0.02):
            raise TimeoutError
        width, height = self._configuration[name]["size"]
        bgr = np.zeros((height, width + 32, 3), np.uint8)
        bgr[:, :width] = (0, 0, 200)
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420)

    def cancel_all_and_flush(self):
        self.calls.append("cancel")

    def close(self):
        self.calls.append("close")


@pytest.fixture
def picamera(monkeypatch):
    module = types.ModuleType("picamera2")
    module.__spec__ = importlib.machinery.ModuleSpec("picamera2", None)
    module.Picamera2 = type("Picamera2", (FakePicamera2,), {"calls": [], "dead": threading.Event()})
    monkeypatch.setitem(sys.modules, "picamera2", module)
    return module.Picamera2


def test_a_pi_camera_gives_frames_and_is_reopened_when_it_stops(picamera):
    with open_source("picamera:0", capture=Capture(size=(800, 600), rotate=90)) as source:
        frame = wait_for(lambda: source.read(timeout=1))
        assert frame.gray.shape == (800, 600)
        assert np.abs(frame.colour().astype(int) - (0, 0, 200)).max() < 4
        assert np.abs(frame.patch((500, 700, 100, 100), (8, 8)).astype(int) - (0, 0, 200)).max() < 4
        picamera.dead.set()
        assert wait_for(lambda: source.problem).stalled
        picamera.dead.clear()
        wait_for(lambda: source.problem is None)
    assert picamera.calls[:4] == ["start", "cancel", "close", "start"]
    assert "is not connected" in failure("picamera:1")


def test_a_busy_pi_camera_leaks_no_descriptor(picamera):
    picamera.busy, before = True, len(list(Path("/proc/self/fd").iterdir()))
    for _ in range(50):
        with pytest.raises(live.CameraError, match="is in use"):
            next(pi_camera(0, Capture()))
    assert len(list(Path("/proc/self/fd").iterdir())) <= before


@pytest.mark.parametrize(("sensor", "shape"), [((3280, 2464), (480, 640)), ((4608, 2592), (480, 848))])
def test_a_pi_camera_keeps_its_whole_view(picamera, sensor, shape):
    picamera.sensor_resolution = sensor
    with open_source("picamera:0") as source:
        assert wait_for(lambda: source.read(timeout=1)).gray.shape == shape


def test_a_driver_that_never_returns_is_hung(monkeypatch):
    monkeypatch.setattr(live, "HUNG_AFTER", 0.3)
    release = threading.Event()

    def driver():
        yield None
        release.wait()

    with live.LiveSource("stuck", "source", driver) as source:
        assert wait_for(lambda: source.hung)
        release.set()
        assert wait_for(lambda: not source.hung)


@pytest.mark.parametrize(("codec", "pixels"), [("rawvideo", "yuyv422"), ("mjpeg", "yuvj422p")])
def test_what_a_usb_camera_sends_is_read(tmp_path, monkeypatch, codec, pixels):
    """A file of the same packets stands in for the device. Bare pixels are asked for when the bus is full."""
    with av.open(tmp_path / "usb.avi", "w") as container:
        stream = container.add_stream(codec, 10, width=320, height=240, pix_fmt=pixels)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((240, 320, 3), 128, np.uint8))))
        container.mux(stream.encode())
    asked = []

    def open_stream(*call):
        asked.append(call)
        if codec == "rawvideo" and "input_format" in call[2]:
            raise av.error.OSError(errno.ENOSPC, "No space left on device")
        return av.open(tmp_path / "usb.avi")

    monkeypatch.setattr(usb, "open_stream", open_stream)
    (grab,) = usb.usb_camera("/dev/video0", Capture())
    assert (
        asked[0][2].items() >= {"video_size": "640x480", "framerate": "15", "input_format": "mjpeg"}.items()
    )
    assert grab.develop(0.0).gray == pytest.approx(np.full((240, 320), 128), abs=3)
