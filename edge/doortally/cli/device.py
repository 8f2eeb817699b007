"""`doortally device`: the commands that a board's own units run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from doortally.cli import app
from doortally.errors import DoortallyError

if TYPE_CHECKING:
    from doortally.fleet.device.system import System

device_app = typer.Typer(no_args_is_help=True)
app.add_typer(device_app, name="device", help="What a board runs by itself to be part of a site.")


@device_app.command()
def apply(
    boot: Annotated[Path, typer.Option(help="The boot partition.")] = Path("/boot/firmware"),
    root: Annotated[Path, typer.Option(help="Only write the files, below this folder.")] = Path("/"),
) -> None:
    """Take a right doortally.yaml from the boot partition, and start what the last good one asks for."""
    from doortally.fleet.device.layout import Layout, unit
    from doortally.fleet.device.provision import provision
    from doortally.fleet.device.system import System

    for service, action in provision(boot, System(Layout(root.resolve()))).items():
        print(action, unit(service))


@device_app.command()
def agent(
    config_file: Annotated[Path, typer.Option("--config", help="The file that `apply` wrote.")],
) -> None:
    """Answer the installer's laptop: updates, checks and backups."""
    from doortally.config.yamlfile import read_yaml
    from doortally.fleet.device.agent import Agent
    from doortally.fleet.device.layout import AgentConfig
    from doortally.system.process import stop_on_signals
    from doortally.system.systemd import Watchdog, notify

    with Agent(read_yaml(config_file, AgentConfig)) as service:
        stop, watchdog = stop_on_signals(), Watchdog()
        notify("READY=1")
        while not stop.wait(2):
            if service.link.alive:
                watchdog.progress()


@device_app.command()
def history(state_dir: Annotated[Path, typer.Option(help="The coordinator's state folder.")]) -> None:
    """Write the history and calibration, with no template or key, to standard output."""
    import sys

    from doortally.coordinator.storage.backup import export_history

    export_history(state_dir, sys.stdout.buffer)


@device_app.command()
def install() -> None:
    """Verify and install the bundle that the agent has received."""
    from doortally.fleet.device import update

    update.install(_this_system())


@device_app.command()
def judge() -> None:
    """Check a newly installed release, and keep it. The exit status is 1 if it should be rolled back."""
    from doortally.fleet.device import update

    raise typer.Exit(0 if update.judge(_this_system()) else 1)


@device_app.command()
def network() -> None:
    """Find out what became of the network, for the report. The exit status is 1 if it does not work."""
    from doortally.fleet.device.network import observe

    finding = observe(_this_system())
    if finding and finding.problem:
        raise DoortallyError(finding.problem)


def _this_system() -> "System":
    from doortally.fleet.device.layout import Layout
    from doortally.fleet.device.system import System

    return System(Layout())
