"""Network cameras as they really are: self-signed, slow, on Wi-Fi, or with a protocol of their own."""

import itertools
import os
import subprocess
import time
import types

import numpy as np
import pytest

from doortally.errors import DoortallyError, UsageError
from doortally.node.sources import Capture, CertificatePin, live, open_source, streams
from support.broker import wait_for
from support.commands import doortally, started
from support.faulty_cameras import SelfSigned, answers_with_udp, late, relay, serving
from support.needs import program
from support.streams import Lens, MjpegCamera, RtspCamera


def first_frame(address, **options):
    with open_source(address, **options) as source:
        source.expect_picture()
        return wait_for(lambda: source.read(timeout=1))


@pytest.fixture(scope="module")
def rtsp(tmp_path_factory):
    with RtspCamera(tmp_path_factory.mktemp("rtsp"), quality={"g": "3"}, udp=True) as camera:
        yield camera


def test_a_camera_that_agrees_to_tcp_but_answers_with_udp_is_read(rtsp):
    with serving(relay(rtsp, answers_with_udp)) as port:
        assert first_frame(f"rtsp://127.0.0.1:{port}/door").gray.shape == (240, 320)
        with pytest.raises(DoortallyError):
            first_frame(f"rtsp://127.0.0.1:{port}/door", capture=Capture(transport="tcp"))


@pytest.mark.parametrize(("transport", "over_tcp"), [(None, True), ("tcp", True), ("udp", False)])
def test_the_transport_can_be_chosen(rtsp, transport, over_tcp):
    asked = []
    with serving(relay(rtsp, lambda data: asked.append(data) or data)) as port:
        first_frame(f"rtsp://127.0.0.1:{port}/door", capture=Capture(transport=transport))
    assert (b"RTP/AVP/TCP" in b"".join(asked)) == over_tcp


def test_frames_that_arrive_in_clumps_keep_their_own_times(rtsp):
    clumps = late(0.5, lambda data: not data.startswith(b"RTSP"))
    with (
        serving(relay(rtsp, answering=clumps)) as port,
        open_source(f"rtsp://127.0.0.1:{port}/door") as source,
    ):
        times = [wait_for(lambda: source.read(timeout=1)).time for _ in range(30)]
    assert np.median(np.diff(times[10:])) == pytest.approx(0.1, abs=0.01)


def test_a_doorbell_that_takes_ten_seconds_to_answer_is_waited_for(rtsp):
    with serving(relay(rtsp, late(10, lambda data: data.startswith(b"DESCRIBE")))) as port:
        assert first_frame(f"rtsp://127.0.0.1:{port}/door").gray.shape == (240, 320)


def test_a_camera_that_is_silent_until_its_first_key_frame_is_waited_for(rtsp, monkeypatch):
    monkeypatch.setattr(streams, "OPEN_TIMEOUT", 2)
    monkeypatch.setattr(streams, "READ_TIMEOUT", 1)
    packets = itertools.count()
    silence = late(4, lambda data: data.startswith(b"$") and not next(packets))
    with serving(relay(rtsp, answering=silence)) as port:
        assert first_frame(f"rtsp://127.0.0.1:{port}/door").gray.shape == (240, 320)


def test_a_key_frame_is_waited_for_and_the_wait_is_explained(monkeypatch):
    clock, seen = types.SimpleNamespace(now=0.0), []
    monkeypatch.setattr(live, "time", types.SimpleNamespace(monotonic=lambda: clock.now))

    def driver():
        wait_for(lambda: seen)
        while clock.now < 60:
            clock.now += 0.1
            yield None
        seen.append((source.silence, source.reopened))
        yield live.Grab(lambda _: "frame", None, 0.0)
        time.sleep(60)

    with live.LiveSource("camera", "source", driver) as source:
        seen.append("started")
        assert source.read() == "frame"
    assert seen[1] == (live.NO_KEY_FRAME, 0)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "a.mp4"
    inputs = (
        "-f lavfi -i sine=d=4 -f lavfi -i testsrc=s=320x240:r=10:d=4 -map 0 -map 1 -g 10 -pix_fmt yuv420p"
    )
    subprocess.run(
        [program("ffmpeg"), "-v", "error", *inputs.split(), "-movflags", "faststart", path], check=True
    )
    return path


@pytest.mark.parametrize("kind", ["flv", "mpegts", "mp4 -movflags empty_moov+frag_keyframe", "h264"])
def test_other_streams_over_http_are_read(clip, kind):
    command = [program("ffmpeg"), "-v", "error", "-i", clip, "-c", "copy", "-f", *kind.split(), "-"]
    stream = subprocess.run(command, check=True, capture_output=True).stdout

    def handle(connection):
        connection.recv(4096)
        connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + stream)
        connection.recv(1)

    with serving(handle) as port:
        assert first_frame(f"http://127.0.0.1:{port}/flv?app=bcs").gray.shape == (240, 320)


def answering(data):
    def handle(connection):
        while connection.recv(4096):
            connection.sendall(data)

    return serving(handle)


def test_a_recording_over_http_is_not_counted_again_and_again(clip):
    head = b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % clip.stat().st_size
    with answering(head + clip.read_bytes()) as port, pytest.raises(DoortallyError, match="is a recording"):
        first_frame(f"http://127.0.0.1:{port}/a.mp4")


def test_a_redirection_cannot_lead_round_the_check_of_a_certificate():
    called = []
    with serving(called.append) as secure_port:
        moved = f"HTTP/1.0 302 Found\r\nLocation: https://127.0.0.1:{secure_port}/video\r\n\r\n"
        with answering(moved.encode()) as port, pytest.raises(DoortallyError, match="redirects to an https"):
            first_frame(f"http://admin:hunter2@127.0.0.1:{port}/video")
    assert not called


@pytest.mark.parametrize("protocol", ["RTSP", "HTTP"])
@pytest.mark.parametrize(
    ("offered", "remedy"),
    [(["SHA-256"], "choose MD5"), (["MD5", '"SHA-256"'], "choose MD5"), (["SHA-256", "MD5"], "and password")],
)
def test_a_digest_that_ffmpeg_lacks_is_named(protocol, offered, remedy):
    def handle(connection):
        for line in connection.makefile():
            if line.startswith("CSeq"):
                number = line.split()[1]
            elif not line.strip():
                head = f"{protocol}/1.0 401 Unauthorized\r\nContent-Length: 0\r\n"
                head += f"CSeq: {number}\r\n" if protocol == "RTSP" else ""
                for name in offered:
                    head += f'WWW-Authenticate: Digest realm="a", nonce="b", algorithm={name}\r\n'
                connection.sendall(f"{head}\r\n".encode())

    with serving(handle) as port, pytest.raises(DoortallyError, match=remedy):
        first_frame(f"{protocol}://admin:hunter2@127.0.0.1:{port}/door")


def test_a_real_rtsps_server_is_read(tmp_path):
    with RtspCamera(
        tmp_path, login="admin:hunter2", quality={"g": "3"}, tls=SelfSigned(tmp_path, "a")
    ) as camera:
        assert first_frame(f"rtsps://admin:hunter2@127.0.0.1:{camera.tls_port}/door").gray.shape == (240, 320)
    with answering(b"RTSP/1.0 400 Bad Request") as port, pytest.raises(DoortallyError, match="not speak TLS"):
        first_frame(f"rtsps://127.0.0.1:{port}/door")
    with pytest.raises(DoortallyError, match="Connection refused"):
        first_frame(f"rtsps://127.0.0.1:{camera.tls_port}/door")
    with pytest.raises(UsageError, match="encryption"):
        first_frame(f"rtsps://127.0.0.1:{camera.tls_port}/door", capture=Capture(transport="udp"))


@pytest.mark.parametrize("scheme", ["rtsps", "https"])
def test_a_new_certificate_gets_no_password_until_it_is_accepted(tmp_path, rtsp, scheme):
    first, second = SelfSigned(tmp_path, "first"), SelfSigned(tmp_path, "second")
    shown, heard, state = [first], [], tmp_path / "state"

    def handle(connection):
        with shown[-1].context.wrap_socket(connection, server_side=True) as secure:
            relay(rtsp if scheme == "rtsps" else mjpeg, lambda data: heard.append(data) or data)(secure)

    with MjpegCamera(Lens(fps=30), login="admin:hunter2") as mjpeg, serving(handle) as port:
        url = f"{scheme}://admin:hunter2@127.0.0.1:{port}/{'door' if scheme == 'rtsps' else 'video'}"
        first_frame(url, pin=CertificatePin(state, read_only=True))
        assert not state.exists()
        in_memory = CertificatePin()
        for pin in (CertificatePin(state), CertificatePin(state), in_memory):
            first_frame(url, pin=pin)

        shown.append(second)
        for pin in (CertificatePin(state), in_memory, CertificatePin(None, [first.fingerprint])):
            heard.clear()
            with pytest.raises(DoortallyError, match=f"certificate: {second.fingerprint}"):
                first_frame(url, pin=pin)
            assert b"OPTIONS" not in b"".join(heard)
            assert b"GET" not in b"".join(heard)
        first_frame(url, pin=CertificatePin(state, [second.fingerprint]))
        first_frame(url, pin=CertificatePin(state))

        shown.append(first)
        with pytest.raises(DoortallyError, match="new certificate"):
            first_frame(url, pin=CertificatePin(state))


def test_run_remembers_a_certificate_with_no_state_folder(tmp_path):
    shown, home = [SelfSigned(tmp_path, "first")], os.environ | {"XDG_CONFIG_HOME": str(tmp_path)}

    def handle(connection):
        with shown[-1].context.wrap_socket(connection, server_side=True) as secure:
            relay(mjpeg, lambda data: data)(secure)

    with MjpegCamera(Lens(fps=30)) as mjpeg, serving(handle) as port:
        command = "run", "--both", f"https://127.0.0.1:{port}/video"
        with started(*command, env=home) as process:
            assert any("camera ok" in line for line in process.stderr)
        shown.append(SelfSigned(tmp_path, "second"))
        done = doortally(*command, env=home, timeout=120)
    assert (done.returncode, "has a new certificate" in done.stderr) == (1, True)
