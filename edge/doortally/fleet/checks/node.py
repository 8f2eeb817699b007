"""A node's camera, frame rate and pack, and whether the coordinator takes it."""

import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from doortally.config.services import Config, NodeConfig
from doortally.errors import DoortallyError
from doortally.fleet.checks.broker import PATIENCE_S, wait
from doortally.fleet.checks.findings import Finding
from doortally.node.delivery.health_topic import HEALTH_S
from doortally.node.delivery.uplink import ELSEWHERE_S
from doortally.node.gaps import LONGEST_STEP
from doortally.node.health import NEEDED_FPS
from doortally.protocol.link import Link, Message
from doortally.protocol.messages import NodeHealth, Reply, Report, Topics, decode, encode

if TYPE_CHECKING:
    from doortally.face.pack import Pack

SLOW_FPS, TOO_SLOW_FPS = 0.8 * NEEDED_FPS, 1 / LONGEST_STEP
_SAMPLE_S = 3.0


def frame_rate(fps: float) -> Finding:
    if fps >= SLOW_FPS:
        return Finding("frame rate", "ok", f"{fps:.0f} frames a second are looked at")
    return Finding(
        "frame rate",
        "failed" if fps < TOO_SLOW_FPS else "warning",
        f"only {fps:.1f} frames a second are looked at, and walkers need {NEEDED_FPS:.0f}",
        "add light, as cameras slow down in the dark; raise the camera's rate; or lower its size",
    )


def try_camera(node: NodeConfig, pack: "Pack | None", state_dir: Path | None = None) -> Iterator[Finding]:
    """Opens the camera, and with a pack runs the pipeline that the node would run."""
    from doortally.node.service import make_pipeline, open_camera
    from doortally.node.sources import LiveSource
    from doortally.node.sources.base import every_frame

    pipeline = make_pipeline(node, pack) if pack else None
    wants = pipeline.wants if pipeline else every_frame
    # When each frame was taken, and when the pipeline was done with it.
    times: list[float] = []
    done: list[float] = []
    try:
        with open_camera(node, "source", state_dir, trial=True) as source:
            if isinstance(source, LiveSource):
                source.expect_picture()
                frames = iter(lambda: source.read(wants, _SAMPLE_S), None)
            else:
                frames = source.frames(wants)
            for frame in frames:
                size = f"{frame.gray.shape[1]}x{frame.gray.shape[0]}"
                if pipeline:
                    pipeline.process(frame)
                times.append(frame.time)
                done.append(time.monotonic())
                # The first frame pays for the start.
                if len(times) > 2 and frame.time - times[1] >= _SAMPLE_S:
                    break
    except DoortallyError as error:
        yield Finding.of("camera", error)
        return
    if len(times) < 3:
        yield Finding(
            "camera", "failed", f"{source.name} gives next to no pictures", "check its cable and power"
        )
        return
    yield Finding("camera", "ok", f"{source.name}, {size}")
    # Frames wait for a while, so at first a board that is too slow still gets them all.
    yield frame_rate((len(times) - 2) / max(times[-1] - times[1], done[-1] - done[1], 1e-3))


def try_coordinator(config: Config, node: NodeConfig, link: Link, fingerprint: str) -> Finding:
    """Asks if it would take this node. That changes nothing there, and a running node ignores the answer."""
    topics, run, replies = Topics(config.prefix), secrets.token_hex(8), list[Reply]()
    report = Report(
        run=run,
        serial=1,
        pack=fingerprint,
        boot=run,
        sent=0.0,
        trial=True,
        area=node.area,
        door=node.door,
        direction=node.direction,
    )

    def hear(message: Message) -> None:
        if (reply := decode(message.payload, Reply)).run == run:
            replies.append(reply)

    link.subscribe(topics.to_node(node.id), hear)
    for _ in range(round(PATIENCE_S / ELSEWHERE_S)):
        link.publish(topics.from_node(node.id, "report"), encode(report))
        # Of several coordinators, those that lack its area refuse it.
        if wait(lambda: any(not reply.elsewhere for reply in replies), ELSEWHERE_S) or replies:
            reply = min(replies, key=lambda reply: reply.elsewhere)
            if reply.refusal:
                return Finding.of("coordinator", reply.refusal)
            if reply.warning:
                return Finding.of("coordinator", reply.warning, "warning")
            return Finding("coordinator", "ok", "it accepts this node")
    remedy = "start it, and check that both have the same prefix and that the broker's ACL lists this node"
    return Finding("coordinator", "failed", "it does not answer", remedy)


def ask_running(config: Config, node: NodeConfig, link: Link) -> Iterator[Finding]:
    """A running node holds its camera, so its own health is the test."""
    heard: list[NodeHealth] = []

    def hear(message: Message) -> None:
        heard.append(msgspec.json.decode(message.payload, type=NodeHealth))

    link.subscribe(Topics(config.prefix).node(node.id, "health"), hear)
    if not wait(lambda: heard):
        yield Finding("camera", "failed", "the node runs, but its health is not heard", "restart the device")
        return
    # The retained message may be from its first second.
    if heard[-1].camera == "starting" or (heard[-1].camera == "ok" and heard[-1].fps < SLOW_FPS):
        count = len(heard)
        wait(lambda: heard[count:] and heard[-1].fps >= SLOW_FPS, HEALTH_S + 5)
    health = heard[-1]
    if health.camera == "ok":
        yield Finding("camera", "ok", "the running node sees")
        yield frame_rate(health.fps)
    else:
        yield Finding.of("camera", health.checks.get("camera") or f"it is {health.camera}; check the source")
    for problem in health.outbox.problems:
        yield Finding.of("outbox", problem)
