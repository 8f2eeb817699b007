"""`doortally cameras`: what is plugged in, and what is on the network."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import doortally.cli.cameras  # noqa: F401
from doortally.cli import app
from doortally.system.local_cameras import local_cameras
from support import onvif_camera
from support.broker import free_port
from support.needs import program
from support.usb import plug_in_usb_camera


def test_usb_cameras_get_names_that_survive_a_reboot(tmp_path):
    plug_in_usb_camera(tmp_path, 0, "Logi", serial="A1")
    plug_in_usb_camera(tmp_path, 1, "Logi", serial="B2")
    plug_in_usb_camera(tmp_path, 2, "Cheap")
    plug_in_usb_camera(tmp_path, 3, "Cheap")
    codec = tmp_path / "sys/class/video4linux/video10"
    (codec / "device").mkdir(parents=True)
    (codec / "index").write_text("0\n")
    assert local_cameras(tmp_path) == [
        ("/dev/v4l/by-id/usb-Logi_A1-video-index0", "Logi"),
        ("/dev/v4l/by-id/usb-Logi_B2-video-index0", "Logi"),
        ("/dev/v4l/by-path/platform-xhci-usb-0:2:1.0-video-index0", "Cheap"),
        ("/dev/v4l/by-path/platform-xhci-usb-0:3:1.0-video-index0", "Cheap"),
    ]


def test_ribbon_cameras_are_listed_and_a_broken_driver_lists_none(tmp_path, monkeypatch):
    found = [{"Id": "/base/soc/i2c@1/imx708@1a", "Model": "imx708"}, {"Id": "/base/usb@0-1", "Model": "Logi"}]
    (tmp_path / "picamera2.py").write_text(f"class Picamera2:\n    global_camera_info = lambda: {found}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert local_cameras(tmp_path) == [("picamera:0", "imx708")]
    assert "picamera:0  (imx708)" in CliRunner().invoke(app, ["cameras"]).stdout
    (tmp_path / "picamera2.py").write_text("import os; os.abort()")
    assert local_cameras(tmp_path) == []


def ask(port, password):
    result = CliRunner().invoke(app, ["cameras", f"--ask=127.0.0.1:{port}", "--user=admin"], password)
    return result.exit_code, result.stdout


@pytest.mark.parametrize(
    ("offers", "status", "line"),
    [
        (
            {"codec": "H265", "media": ("ver10", "ver20")},
            0,
            "/sub  (H265, 640x480, 15 a second)  <- use this",
        ),
        ({"codec": "H265"}, 0, "/sub  (perhaps H265)"),
        ({"sizes": {}}, 1, "It offers no video stream"),
    ],
)
def test_no_stream_is_dropped_in_silence(offers, status, line):
    with onvif_camera.onvif_camera(password="hunter2", **offers) as port:
        ended, said = ask(port, "hunter2\n")
    assert (ended, line in said) == (status, True)


@pytest.mark.parametrize("login", ["password", "digest"])
def test_one_camera_is_asked_for_its_streams_and_the_password_is_not_shown(login):
    with onvif_camera.onvif_camera(**{login: "hunter2"}) as port:
        assert ask(port, "hunter2\n") == (
            0,
            f"127.0.0.1:{port}\n"
            "  rtsp://127.0.0.1:554/main  (H264, 2560x1440, 15 a second)\n"
            "  rtsp://127.0.0.1:554/sub  (H264, 640x480, 15 a second)  <- use this one\n"
            "  rtsp://127.0.0.1:554/tiny  (H264, 320x240, 15 a second)\n",
        )
        status, said = ask(port, "wrong\n")
        assert (status, "check the password" in said) == (1, True)
    assert "does not answer" in ask(free_port(), "hunter2\n")[1]
    assert "add --ask" in str(CliRunner().invoke(app, ["cameras", "--user=admin"]).exception)


def test_cameras_are_found_on_a_network_of_their_own():
    program("ip")
    isolated = [program("unshare"), "--map-root-user", "--net", sys.executable, "-P", onvif_camera.__file__]
    command = [*isolated, sys.executable, "-m", "doortally", "cameras", "--onvif", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    found = {camera["name"]: camera for camera in json.loads(done.stdout)["network"]}
    assert [each["source"] for each in found["Front door"]["streams"] if each["suggested"]] == [
        "rtsp://192.0.2.10:554/sub"
    ]
    assert f"--ask {found['Locked']['address']} --user" in found["Locked"]["problem"]
