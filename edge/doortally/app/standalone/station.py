"""A broker, a coordinator and the uplinks of its nodes, started and stopped together."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from doortally.app.standalone.broker import EmbeddedBroker
from doortally.config.services import Config, CoordinatorConfig, NodeConfig
from doortally.coordinator.service import Coordinator
from doortally.errors import DoortallyError
from doortally.face.pack import Pack
from doortally.node.delivery.uplink import Uplink
from doortally.node.service import Node
from doortally.node.sources import Source
from doortally.protocol.events import Event
from doortally.system.clock import Clock

# In seconds. All the parts are in this process, so only a fault takes this long.
PATIENCE = 60.0


class Station(NamedTuple):
    coordinator: Coordinator
    uplinks: list[Uplink]

    def nodes(self, sources: Sequence[Source], pack: Pack) -> list[Node]:
        """A node for each uplink, for `run`."""
        pairs = zip(self.uplinks, sources, strict=True)
        return [Node(uplink.node, source, pack, uplink) for uplink, source in pairs]

    def run(self, nodes: Sequence[Node], stop: threading.Event) -> None:
        """Run each node on a thread, in real time, until all have ended. If one fails, the others stop."""
        with ThreadPoolExecutor(len(nodes), "node") as threads:
            for ended in as_completed(threads.submit(node.run, stop) for node in nodes):
                if error := ended.exception():
                    stop.set()
                    raise error
        self.settle()

    def settle(self) -> None:
        """Wait until the coordinator has committed every passage sent so far."""
        if not all(uplink.drain(PATIENCE) for uplink in self.uplinks):
            raise DoortallyError("the coordinator confirms no passage; check the space in its state folder")


@contextmanager
def open_station(
    site: CoordinatorConfig,
    nodes: Sequence[NodeConfig],
    pack: Pack,
    on_event: Callable[[Event], None],
    *,
    clock: Clock | None = None,
    state_dir: Path | None = None,
) -> Iterator[Station]:
    """With no `state_dir`, nothing is written to disk."""
    # That a node of this same process comes and goes is no news.
    logging.getLogger("doortally.coordinator.ingest.node_registry").setLevel(logging.ERROR)
    with ExitStack() as stack:
        broker = stack.enter_context(EmbeddedBroker()).config
        config = Config(broker=broker, state_dir=state_dir and state_dir / "coordinator", coordinator=site)
        coordinator = Coordinator(config, pack, clock)
        coordinator.on_event(on_event)
        stack.enter_context(coordinator)
        ready = coordinator.wait_ready(PATIENCE)
        uplinks = []
        for node in nodes:
            config = Config(broker=broker, state_dir=state_dir and state_dir / node.id, node=node)
            uplinks.append(stack.enter_context(Uplink(config, pack.fingerprint, clock)))
        if not ready or not all(uplink.wait_ready(PATIENCE) for uplink in uplinks):
            raise DoortallyError("the embedded broker does not answer; check that loopback is up")
        yield Station(coordinator, uplinks)
