"""`doortally coordinator`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from doortally.cli import app

log = logging.getLogger(__name__)


@app.command()
def coordinator(
    config_file: Annotated[Path, typer.Option("--config", help="The coordinator's YAML file.")],
) -> None:
    """Run the coordinator's service: match passages, keep the count and publish it."""
    from doortally.config.services import load_config

    # Before the slow imports, so that a typing error shows at once.
    config = load_config(config_file, "coordinator")

    from doortally.app.coordinator import attach
    from doortally.coordinator.service import Coordinator
    from doortally.coordinator.storage.backup import restore_history
    from doortally.face.pack import load_pack
    from doortally.system.process import keep_out_of_swap, stop_on_signals
    from doortally.system.systemd import Watchdog, notify

    keep_out_of_swap()
    stop = stop_on_signals()
    assert config.state_dir
    restore_history(config.state_dir)
    with Coordinator(config, load_pack(config.pack, scoring_only=True)) as service, attach(service):
        service.on_progress(Watchdog().progress)
        # Ready does not wait for the broker, which may come later and may go again.
        notify("READY=1")
        log.info("coordinator: ready, counting %s", ", ".join(service.settings.areas))
        while not stop.wait(0.5):
            service.check()
        notify("STOPPING=1")
