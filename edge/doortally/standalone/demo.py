"""Two simulated cameras through the real pipeline, broker and coordinator."""

import threading
import time
from collections.abc import Callable

from doortally.clock import ManualClock
from doortally.config import AreaConfig, CoordinatorConfig
from doortally.events import Event
from doortally.face.pack import Pack
from doortally.node.service import Node
from doortally.simulation.visitors import Visitors
from doortally.standalone.door import AREA, door_camera
from doortally.standalone.replay import Replay
from doortally.standalone.station import open_station, run_nodes


def run_demo(
    story: Visitors, pack: Pack, on_event: Callable[[Event], None], stop: threading.Event, *, fast: bool
) -> None:
    """In real time, or with `fast` as quickly as the machine can."""
    sources = [story.entry, story.exit]
    cameras = [door_camera("in", story.entry.name), door_camera("out", story.exit.name)]
    site = CoordinatorConfig(
        areas={AREA: AreaConfig(name="Hall", capacity=8)}, home_assistant=False, web=None
    )
    clock = ManualClock(int(time.time())) if fast else None
    with open_station(site, cameras, pack, on_event, clock=clock) as station:
        if clock:
            Replay(station, clock).play(sources, pack, stop)
            return
        parts = zip(cameras, sources, station.uplinks, strict=True)
        nodes = [Node(camera, source, pack, uplink) for camera, source, uplink in parts]
        run_nodes(nodes, stop)
        station.settle()
        station.coordinator.flush()
