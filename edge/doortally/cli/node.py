"""`doortally node`."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from doortally.cli import app
from doortally.system.process import keep_out_of_swap, stop_on_signals

log = logging.getLogger(__name__)


@app.command()
def node(config_file: Annotated[Path, typer.Option("--config", help="The node's YAML file.")]) -> None:
    """Run one camera's service. A file plays in real time, and ends once its passages are confirmed."""
    keep_out_of_swap()
    from doortally.config.services import load_config

    # Before the slow imports, so that a typing error shows at once.
    config = load_config(config_file, "node")
    assert config.node

    from doortally.app.node import attach_node
    from doortally.face.pack import load_pack
    from doortally.fleet.checks.board import watch_board
    from doortally.node.delivery.uplink import Uplink
    from doortally.node.service import Node, open_camera
    from doortally.system.systemd import Watchdog, notify

    with open_camera(config.node, f"{config_file}: node.source", config.state_dir) as source:
        pack = load_pack(config.pack)
        with Uplink(config, pack.fingerprint) as uplink, ExitStack() as parts:
            service = Node(config.node, source, pack, uplink)
            stop, watchdog = stop_on_signals(), Watchdog()
            parts.enter_context(attach_node(service, config.state_dir))
            parts.enter_context(watch_board(config, uplink.link, service.checks))
            notify("READY=1")
            log.info("%s: ready, reading %s", config.node.id, source.name)
            try:
                service.run(stop, watchdog.progress)
            finally:
                # After a signal, what is unconfirmed stays in the outbox for the next start.
                if not uplink.drain(1.0) and not stop.is_set():
                    log.info("%s: waiting for the coordinator to confirm every passage", config.node.id)
                    while not stop.is_set() and not uplink.drain(0.5):
                        watchdog.progress()
            notify("STOPPING=1")
