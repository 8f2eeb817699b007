"""Every check of the services on one board, in the order in which one failure causes the next."""

import fcntl
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from doortally.config.services import Config
from doortally.errors import DoortallyError
from doortally.face.pack import load_pack
from doortally.fleet.checks import board, broker, node
from doortally.fleet.checks.findings import Finding
from doortally.protocol.link import Link
from doortally.protocol.messages import Topics
from doortally.system.local_cameras import local_cameras


def check_all(configs: Sequence[Config]) -> Iterator[Finding]:
    for config in configs:
        # One file may describe both roles.
        if config.coordinator:
            yield from _of("coordinator", _service(replace(config, node=None)))
        if config.node:
            yield from _of(config.node.id, _service(replace(config, coordinator=None)))
    matters = not configs or any(config.coordinator for config in configs)
    yield board.clock(time.time(), board.synchronised(), matters=matters)
    yield from board.heat_and_power(configs)
    for camera in [*map(str, local_cameras())] or ["no USB or ribbon camera"]:
        yield Finding("plugged in", "ok", camera)


def _of(subject: str, findings: Iterator[Finding]) -> Iterator[Finding]:
    return (replace(finding, subject=subject) for finding in findings)


def _service(config: Config) -> Iterator[Finding]:
    assert config.state_dir
    running = _locked(config.state_dir / ("outbox.lock" if config.node else "coordinator.lock"))
    try:
        # A small board has no room for a second copy of a running node's models.
        pack = load_pack(config.pack, scoring_only=running or not config.node)
        yield Finding("pack", "ok", pack.name)
    except DoortallyError as error:
        pack = None
        yield Finding.of("pack", error)
    if config.node and not running:
        yield from node.try_camera(config.node, pack, config.state_dir)

    with ExitStack() as stack:
        link = None
        yield (reached := broker.reach(config.broker))
        if reached.level == "ok":
            try:
                link = stack.enter_context(broker.probe(config))
                yield broker.log_in(link, config.broker)
            except DoortallyError as error:
                yield Finding.of("credentials", error)
        if not (link and link.session):
            if config.node and running:
                yield Finding("camera", "unknown", "the running node holds it, and tells only the broker")
        elif config.node:
            if running:
                yield from node.ask_running(config, config.node, link)
            if pack:
                yield node.try_coordinator(config, config.node, link, pack.fingerprint)
        elif config.coordinator and running:
            yield _online(link, Topics(config.prefix).coordinator(config.coordinator.id))
        yield from board.certificates(config, link.certificate if link else None, time.time())
    yield board.disk(config.state_dir)
    if running:
        yield Finding("service", "ok", "running")
    else:
        yield Finding("service", "warning", "not running", "mend any failure above, then start it")


def _online(link: Link, topic: str) -> Finding:
    heard: list[bytes] = []
    link.subscribe(topic, lambda message: heard.append(message.payload))
    if broker.wait(lambda: b"online" in heard):
        return Finding("status", "ok", "subscribers see it online")
    return Finding("status", "failed", "it is not online", f"let its login publish on {topic}")


def _locked(path: Path) -> bool:
    """Whether a service holds the lock that it takes on its database."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
