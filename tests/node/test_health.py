"""A camera that cannot see must say so within ten seconds. One that sees nothing happen must not."""

import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import cv2
import numpy as np
import pytest

from doortally.config.services import AreaConfig
from doortally.counting.frames import Frame
from doortally.lab.simulation.doorway import Scene
from doortally.node.health import CameraWatch
from doortally.node.service import Node
from doortally.node.sources import live, open_source
from support.broker import broker, wait_for  # noqa: F401
from support.commands import scene
from support.site import coordinator, uplink
from support.streams import MjpegCamera, RtspCamera

SIZE = (320, 240)
ROOM = Scene([], SIZE, noise=0).draw(0)[..., 1].astype(np.float32)
SMEARED = cv2.GaussianBlur(ROOM[::-1], (0, 0), 60)
PLAIN = cv2.rectangle(np.full_like(ROOM, 180), (130, 90), (190, 240), (90,), -1)
GRAIN = np.random.default_rng(0).standard_normal((400, 320), np.float32)


def noisy(picture, t, deviation=2.0):
    return picture + deviation * GRAIN[round(t * 1000) % 157 :][:240]


def stamped(picture, t):
    """With the clock that many cameras print."""
    return cv2.putText(
        np.array(picture, np.float32), f"2026-05-01 09:00:{t:02.0f}", (4, 16), 0, 0.5, (255,), 2
    )


def steady_source():
    return types.SimpleNamespace(
        problem=None, sample=None, dropped=0, silence=live.SILENT, reopen=lambda: None
    )


def states(before, after, seconds=30):
    """When each state first shows, in seconds after the picture changes from `before` to `after`."""
    source = steady_source()
    watch, seen = CameraWatch(source, -10), {}
    for t in np.arange(-10, seconds, 0.25):
        gray = np.clip((before if t < 0 else after)(t), 0, 255).astype(np.uint8)
        source.sample = gray[::8], t
        watch.saw(Frame(gray, t, None), t)
        seen.setdefault(watch.check(t)[0], t)
    return seen


def room(t):
    return noisy(ROOM, t)


@pytest.mark.parametrize(
    ("cover", "state"),
    [
        (lambda t: ROOM * 0, "dark"),
        (lambda t: ROOM * 0 + 128, "covered"),
        (lambda t: noisy(ROOM * 0 + 20, t, 6), "dark"),
        (lambda t: noisy(ROOM * 0 + np.linspace(40, 160, 320), t), "covered"),
        (lambda t: noisy(SMEARED, t), "covered"),
        (lambda t: stamped(noisy(ROOM * 0 + 16, t), t), "dark"),
    ],
    ids=["black", "paper", "night with gain", "hand", "paint", "night under its clock"],
)
def test_a_covered_lens_or_darkness_shows_within_ten_seconds(cover, state):
    seen = states(room, cover)
    assert set(seen) == {"ok", state}
    assert 0 < seen[state] < 10


def test_a_plain_scene_can_be_covered_too():
    assert 0 < states(lambda t: noisy(PLAIN, t), lambda t: ROOM * 0 + 128)["covered"] < 10


def test_a_camera_turned_to_a_plainer_view_is_trusted_once_someone_passes():
    watch = CameraWatch(steady_source(), 0)

    def after(picture, times):
        for t in np.arange(times.start, times.stop, 0.25):
            watch.saw(Frame(noisy(picture, t).astype(np.uint8), t, None), t)
        return watch.check(t)[0]

    assert (after(ROOM, range(10)), after(PLAIN, range(10, 20))) == ("ok", "covered")
    watch.saw_someone()
    assert after(PLAIN, range(20, 30)) == "ok"


def test_a_frozen_picture_shows_within_ten_seconds():
    assert 0 < states(room, lambda t: room(0))["frozen"] < 10


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (room, lambda t: noisy(ROOM, t, 0.5)),
        (room, lambda t: noisy(ROOM * 0.05 + 16, t, 4)),
        (room, lambda t: noisy(ROOM * 2, t)),
        (room, lambda t: noisy(ROOM[:, ::-1] * 0.4, t)),
        (room, lambda t: noisy(ROOM * max(0, 1 - t / 120) ** 2, t, 2 * (t < 130))),
        (lambda t: stamped(ROOM * 0 + 16, 0),) * 2,
        (lambda t: noisy(ROOM * 0 + 20, t, 8), lambda t: noisy(ROOM * 0 + 20, t, 8)),
        (room, lambda t: noisy(ROOM * (t % 6 > 3), t)),
        (lambda t: noisy(PLAIN, t), lambda t: noisy(PLAIN * 0.08 + 16, t, 4)),
        (lambda t: noisy(ROOM * 0 + 150, t),) * 2,
    ],
    ids=[
        "quiet",
        "lights out",
        "glare",
        "infrared",
        "dusk",
        "black night",
        "noisy night",
        "brushing past",
        "plain",
        "bare floor",
    ],
)
def test_a_quiet_or_dark_scene_raises_no_alarm(before, after):
    assert set(states(before, after, 150)) == {"ok"}


def test_people_raise_no_alarm():
    crowd = scene(range(12), np.arange(12) * 0.7, SIZE)
    assert set(states(room, lambda t: crowd.draw(t)[..., 1], 15)) == {"ok"}


def test_real_footage_raises_no_alarm(data):
    for name in ("chokepoint/one_entrant_one_passerby.mp4", "intel/people_from_behind.mp4"):
        watch = CameraWatch(steady_source(), 0)
        with open_source(data / name) as source:
            for frame in source.frames():
                watch.saw(frame, frame.time)
                assert watch.check(frame.time)[0] == "ok"


def freeze(camera):
    still = camera.lens.room(0)
    camera.lens.show = lambda _: still


def cover(camera):
    camera.lens.show = lambda _: np.full((240, 320, 3), 120, np.uint8)


def stutter(camera):
    camera.lens.show = lambda seconds: time.sleep(0.5) or camera.lens.room(seconds)


def uncover(camera):
    camera.lens.show = camera.lens.room


FAULTS = {
    "stalled": (lambda camera: camera.stall(), lambda camera: camera.resume()),
    "offline": (lambda camera: camera.unplug(), lambda camera: camera.plug_in()),
    "frozen": (freeze, uncover),
    "covered": (cover, uncover),
    "slow": (stutter, uncover),
}


def running(stack, config, source, pack, link, progress=lambda: None):
    node, stop = Node(config, stack.enter_context(source), pack, stack.enter_context(link)), threading.Event()
    thread = threading.Thread(target=node.run, args=(stop, progress))
    thread.start()
    stack.callback(thread.join)
    stack.callback(stop.set)
    return node


def test_each_fault_of_a_real_camera_shows_casts_doubt_and_mends(broker, pack, tmp_path, caplog):  # noqa: F811
    """Each camera has an area of its own, and all fail at once. The one named `quiet` is left alone."""
    names = [f"{kind}-{fault}" for kind in ("rtsp", "mjpeg") for fault in (*FAULTS, "quiet")]
    with (
        coordinator(broker, pack=pack, areas=dict.fromkeys(names, AreaConfig())) as service,
        ExitStack() as stack,
    ):
        cameras = {}
        for name in names:
            login = {"login": "admin:hunter2"}
            rtsp = name.startswith("rtsp")
            camera = stack.enter_context(
                RtspCamera(tmp_path, quality={"qp": "26"}, **login) if rtsp else MjpegCamera(**login)
            )
            link = uplink(broker, pack=pack, id=name, area=name, door=name)
            source = open_source(camera.url.replace("//", "//admin:hunter2@"))
            cameras[name] = camera, running(stack, link.node, source, pack, link)

        def seen(name):
            return next(
                (node.health.camera for node in service.snapshot().nodes if node.id == name and node.health),
                None,
            )

        def suffer(name):
            camera, _ = cameras[name]
            fault = name.partition("-")[2]
            wait_for(lambda: seen(name) == "ok")
            if fault in FAULTS:
                spoil, mend = FAULTS[fault]
                spoil(camera)
                began = time.monotonic()
                wait_for(lambda: seen(name) == fault, what=lambda: f"{name}, which is {seen(name)}")
                print(f"{name} showed after {time.monotonic() - began:.1f} s")
                wait_for(lambda: service.snapshot().areas[name].quality == "doubtful")
                # Long enough for the source to give up on its connection.
                time.sleep(live.READ_TIMEOUT / 2)
                assert seen(name) != "ok"
                mend(camera)
                wait_for(lambda: seen(name) == "ok")

        with ThreadPoolExecutor(len(names)) as threads:
            list(threads.map(suffer, names))
        areas = service.snapshot().areas
        assert [name for name in names if areas[name].quality == "ok"] == ["rtsp-quiet", "mjpeg-quiet"]
        assert "hunter2" not in caplog.text + repr(service.snapshot())
        assert "uncover the lens" in caplog.text


def test_each_new_reason_is_given_and_the_cameras_path_never_is(broker, pack, caplog):  # noqa: F811
    with coordinator(broker, pack=pack) as service, MjpegCamera() as camera, ExitStack() as stack:
        link = uplink(broker, pack=pack)
        node = running(stack, link.node, open_source(f"{camera.url}/5nPr7RCmueGTKMP7"), pack, link)
        wait_for(lambda: node.health.camera == "ok")
        camera.unplug()
        wait_for(lambda: "Connection refused" in node.health.checks["camera"])
        camera.login = "admin:changed"
        camera.plug_in()
        wait_for(lambda: "refused the login" in node.health.checks["camera"])
        assert "5nPr7RCmueGTKMP7" not in caplog.text + repr((node.health, service.snapshot()))


def test_watchdog_pings_outlast_an_unplugged_camera_but_not_a_hung_one(broker, pack, monkeypatch):  # noqa: F811
    monkeypatch.setattr(live, "HUNG_AFTER", 1.0)
    hang, release, pings = threading.Event(), threading.Event(), []

    def driver():
        if hang.is_set():
            release.wait()
        raise live.CameraError("is unplugged")
        yield

    with ExitStack() as stack:
        link, source = uplink(broker, pack=pack), live.LiveSource("camera", "source", driver)
        node = running(stack, link.node, source, pack, link, lambda: pings.append(None))
        stack.callback(release.set)
        wait_for(lambda: node.health.camera == "offline" and len(pings) > 6)
        hang.set()
        wait_for(lambda: source.hung)
        before = len(pings)
        time.sleep(1.5)
        assert len(pings) <= before + 1
        release.set()
        wait_for(lambda: len(pings) > before + 1)
