"""Three simulated cameras through the real pipeline, broker and coordinator."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from msgspec.structs import replace

from doortally.app.coordinator import attach
from doortally.app.node import attach_node
from doortally.app.standalone.door import AREA, door_camera
from doortally.app.standalone.replay import Replay
from doortally.app.standalone.station import open_station
from doortally.config.services import AreaConfig, CoordinatorConfig, WebConfig
from doortally.config.values import Address
from doortally.face.pack import Pack
from doortally.lab.simulation.visitors import Visitors
from doortally.protocol.events import Event
from doortally.system.clock import ManualClock


def run_demo(
    story: Visitors,
    pack: Pack,
    on_event: Callable[[Event], None],
    on_pages: Callable[[str, str], None],
    stop: threading.Event,
    *,
    fast: bool,
) -> None:
    """In real time, or with `fast` as quickly as the machine can and with no pages.

    `on_pages` is given the addresses of the coordinator's page and of the entry node's.
    """
    sources = [story.entry, story.exit, story.side]
    web, pictures = WebConfig(listen=Address("127.0.0.1", 0)), {"thumbnails": True, "streams": True}
    cameras = [
        replace(door_camera("in", story.entry.name), name="Front door, inside", web=web, **pictures),
        replace(door_camera("out", story.exit.name), name="Front door, outside", **pictures),
        replace(door_camera("both", story.side.name), id="side", door="side", name="Side door", **pictures),
    ]
    areas = {AREA: AreaConfig(name="Hall", capacity=8)}
    site = replace(CoordinatorConfig(name="Demo", areas=areas, home_assistant=False, web=web), **pictures)
    clock = ManualClock(int(time.time())) if fast else None
    with open_station(site, cameras, pack, on_event, clock=clock) as station:
        if clock:
            Replay(station, clock).play(sources, pack, stop)
            return
        nodes = station.nodes(sources, pack)
        with ExitStack() as pages:
            page = pages.enter_context(attach(station.coordinator))
            entry_page, *_ = (pages.enter_context(attach_node(node, None)) for node in nodes)
            on_pages(str(page), str(entry_page))
            station.run(nodes, stop)
        station.coordinator.flush()
