"""`doortally site`. See docs/installing.md."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from doortally.cli import app
from doortally.errors import UsageError

if TYPE_CHECKING:
    from doortally.fleet.laptop.project import Project
    from doortally.fleet.laptop.remote import Remote

log = logging.getLogger(__name__)

site_app = typer.Typer(no_args_is_help=True)
app.add_typer(site_app, name="site", help="Install and look after a site's devices, from a laptop.")

SiteFile = Annotated[Path, typer.Argument(metavar="SITE_FILE", help="The site's YAML file.")]
Devices = Annotated[list[str] | None, typer.Argument(help="Default: every device.", show_default=False)]
Via = Annotated[str | None, typer.Option(metavar="HOST[:PORT]", help="Where to dial the coordinator.")]
Wait = Annotated[
    float, typer.Option(min=0.1, max=3600, help="Seconds of silence until a device is given up.")
]
Renew = Annotated[bool, typer.Option("--renew", help="Renew every certificate, and not just those due.")]
_DEFAULT, WAIT_S = Path("site.yaml"), 20.0


def open_project(path: Path, *, may_create: bool = False) -> "Project":
    from doortally.fleet.laptop.project import Project

    return Project(path, may_create=may_create)


def dial(project: "Project", via: str | None, wait: float) -> "Remote":
    from doortally.config.values import parse_address
    from doortally.fleet.laptop.remote import Remote

    # A broker restarts during a push, and a failure is reported once, at the end.
    logging.getLogger("doortally.protocol.link").setLevel(logging.ERROR)
    try:
        return Remote(project, wait, parse_address(via, project.site.port) if via else None)
    except ValueError as error:
        raise UsageError(f"--via: {error}") from None


def _make_cards(project: "Project", renew: bool) -> list[str]:
    wifi = project.site.wifi
    if wifi and any(network.password == "put the password here" for network in (wifi, *wifi.others)):
        raise UsageError(
            f"{project.path}: wifi.password: is still the example's; write the network's own, "
            "or leave 'wifi' out if every device has a cable"
        )
    changed = project.make(renew=renew)
    for warning in project.warnings():
        log.warning("%s", warning)
    return changed


@site_app.command()
def init(path: SiteFile = _DEFAULT) -> None:
    """Write an example site file to edit."""
    from importlib.resources import files

    if path.exists():
        raise UsageError(f"{path}: exists already; edit it, or name another file")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_bytes(files("doortally.fleet.laptop").joinpath("example.yaml").read_bytes())
    print(f"Edit {path}, then run: doortally site make {path}")


@site_app.command()
def make(path: SiteFile = _DEFAULT, renew: Renew = False) -> None:
    """Make each device's card and each subscriber's login. Running it again keeps the secrets."""
    from doortally.fleet.laptop.overview import overview

    project = open_project(path, may_create=True)
    print(*overview(project, _make_cards(project, renew)), sep="\n")


@site_app.command()
def push(
    path: SiteFile = _DEFAULT,
    devices: Devices = None,
    renew: Renew = False,
    via: Via = None,
    wait: Wait = WAIT_S,
) -> None:
    """Make the cards, and send those that changed to the running devices."""
    from doortally.fleet.laptop import jobs

    project = open_project(path)
    chosen = project.choose(devices)
    _make_cards(project, renew)
    with dial(project, via, wait) as remote:
        raise typer.Exit(0 if jobs.push(project, remote, chosen) else 1)


@site_app.command()
def check(
    path: SiteFile = _DEFAULT,
    devices: Devices = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each device's findings as JSON.")] = False,
    via: Via = None,
    wait: Wait = WAIT_S,
) -> None:
    """Run `doortally check` on the running devices."""
    from doortally.fleet.laptop import jobs

    project = open_project(path)
    chosen = project.choose(devices)
    project.make()
    with dial(project, via, wait) as remote:
        raise typer.Exit(0 if jobs.check(project, remote, chosen, as_json) else 1)


@site_app.command()
def update(
    path: SiteFile,
    bundle: Annotated[Path, typer.Argument(help="A release's doortally-<version>-<architecture>.bundle.")],
    devices: Devices = None,
    older: Annotated[bool, typer.Option("--older", help="Allow a release before the present one.")] = False,
    via: Via = None,
    wait: Wait = WAIT_S,
) -> None:
    """Install a release on the running devices: the coordinator first, and then the nodes."""
    from doortally.fleet.laptop.bundle import read_bundle
    from doortally.fleet.laptop.rollout import Rollout

    project = open_project(path)
    chosen, payloads = project.choose(devices), read_bundle(bundle)
    project.make()
    with dial(project, via, wait) as remote:
        raise typer.Exit(0 if Rollout(project, remote, payloads, older).run(chosen) else 1)


@site_app.command()
def revoke(
    path: SiteFile,
    name: Annotated[str, typer.Argument(help="The device or subscriber.")],
    via: Via = None,
    wait: Wait = WAIT_S,
) -> None:
    """Lock a stolen device or a subscriber out of the running site."""
    from doortally.fleet.laptop import jobs

    project = open_project(path)
    jobs.revoke(project, name, lambda: dial(project, via, wait))


@site_app.command()
def backup(
    path: SiteFile = _DEFAULT,
    to: Annotated[Path | None, typer.Option(help="Default: beside the site file, named by the time.")] = None,
    via: Via = None,
    wait: Wait = WAIT_S,
) -> None:
    """Save the authority, lines, zones, calibration and history in one file. It never holds a template."""
    import time

    from doortally.fleet.laptop import jobs
    from doortally.fleet.laptop.backup import backup_name

    project = open_project(path)
    to = to or project.folder / backup_name(project.site.site, time.time())
    if to.exists():
        raise UsageError(f"--to: {to} exists already; name a new file")
    project.make()
    whole = jobs.back_up(project, dial(project, via, wait), to)
    print(to)
    raise typer.Exit(0 if whole else 1)


@site_app.command()
def restore(
    archive: Annotated[Path, typer.Argument(metavar="BACKUP", help="A file from `doortally site backup`.")],
    folder: Annotated[Path, typer.Argument(help="Where the site's folder is to be.")] = Path(),
) -> None:
    """Make the site's folder again from a backup, as on a new laptop."""
    from doortally.fleet.laptop import backup

    make(backup.restore(archive, folder))


@site_app.command()
def reissue(
    path: SiteFile = _DEFAULT,
    devices: Devices = None,
    archive: Annotated[
        Path | None, typer.Option("--backup", help="Default: the latest beside the site file.")
    ] = None,
) -> None:
    """Make the files for a dead or reflashed device's new SD card, with what a backup has of it."""
    from doortally.fleet.laptop import backup

    project = open_project(path)
    archive = archive or backup.latest_backup(project.folder, project.site.site)
    print(*backup.reissue(project, project.choose(devices), archive), sep="\n")
