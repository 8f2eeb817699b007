"""`doortally export` and `doortally schemas`."""

import gzip
import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from doortally.cli import app
from doortally.cli.run import parsed
from doortally.cli.site import WAIT_S, Via, Wait, dial, open_project
from doortally.errors import DoortallyError, UsageError

if TYPE_CHECKING:
    from doortally.fleet.laptop.project import Project
    from doortally.subscribers.export import Selection


Table = Literal["visits", "hours", "totals"]
Interval = Literal["15m", "hour", "day", "week"]
Format = Literal["csv", "excel", "json"]


@app.command()
def export(
    table: Annotated[
        Table, typer.Argument(help="One row a visit, an hour in which something happened, or a period.")
    ] = "visits",
    files: Annotated[
        list[Path] | None,
        typer.Option(
            "--config",
            "--site",
            help="The coordinator's YAML file, or a site file. Repeat it for several sites' totals.",
        ),
    ] = None,
    state_dir: Annotated[Path | None, typer.Option(help="Or its state folder, or that of `run`.")] = None,
    area: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this area. Repeatable.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="As in 2026-05-01T09:00.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="A bare date includes that day.")] = None,
    interval: Annotated[Interval | None, typer.Option(help="The period of `totals`. Default: hour.")] = None,
    by: Annotated[Literal["door"] | None, typer.Option(help="Split `totals` by door.")] = None,
    format_: Annotated[
        Format, typer.Option("--format", help="excel is CSV, marked so that Excel reads accents.")
    ] = "csv",
    compress: Annotated[bool, typer.Option("--gzip", help="Compress what is printed.")] = False,
    via: Via = None,
    wait: Wait = WAIT_S,
) -> None:
    """Print visits or totals as CSV or JSON. The coordinator may be running."""
    from doortally.config.yamlfile import read_yaml
    from doortally.subscribers.export import TotalsSelection, join_sites

    files = files or []
    if bool(files) == bool(state_dir):
        raise UsageError("give either --config with the coordinator's file or the site file, or --state-dir")
    if (interval or by) and table != "totals":
        raise UsageError("--interval and --by are for totals; run `doortally export totals`")
    wanted = TotalsSelection(since=since, until=until, format=format_, interval=interval or "hour", by=by)
    chosen = [("since", since), ("until", until), ("interval", interval), ("by", by)]
    chosen += [("area", id_) for id_ in area or ()]
    arguments = (table, *(f"--{name}={value}" for name, value in chosen if value))
    are_sites = ["devices" in read_yaml(file, dict[str, Any]) for file in files]
    if len(files) > 1:
        if table != "totals" or via or not all(are_sites):
            raise UsageError("several sites need `export totals`, a site file for each, and no --via")
        pieces = join_sites(_from_sites(files, arguments, wait), wanted)
    elif any(are_sites):
        rows = _from_site(open_project(files[0]), (*arguments, f"--format={format_}"), via, wait)
        pieces = iter(partial(rows.read, 2**20), b"")
    else:
        pieces = _from_disk(files[0] if files else None, state_dir, table, area or [], wanted)
    _print(pieces, compress)


def _from_site(project: "Project", arguments: tuple[str, ...], via: str | None, wait: float) -> gzip.GzipFile:
    with dial(project, via, wait) as remote:
        try:
            return gzip.GzipFile(
                fileobj=io.BytesIO(remote.ask(project.site.hub, "export", arguments=arguments))
            )
        except DoortallyError as error:
            raise DoortallyError(f"{project.site.hub} {error}") from None


def _from_sites(files: list[Path], arguments: tuple[str, ...], wait: float) -> dict[str, bytes]:
    """Every site answers before a row is printed, so that a table never lacks one unnoticed."""
    totals = {}
    for project in map(open_project, files):
        if (name := project.site.name or project.site.site) in totals:
            raise UsageError(
                f"{project.path}: another site is also called {name!r}; give each its own 'name'"
            )
        try:
            totals[name] = _from_site(project, (*arguments, "--format=json"), None, wait).read()
        except DoortallyError as error:
            raise DoortallyError(f"{project.path}: {error}") from None
    return totals


def _from_disk(
    config_file: Path | None, state_dir: Path | None, table: Table, areas: list[str], wanted: "Selection"
) -> Iterator[bytes]:
    import time
    from zoneinfo import ZoneInfo

    from doortally.config.services import load_config
    from doortally.config.yamlfile import suggest
    from doortally.coordinator.storage.history import History
    from doortally.coordinator.storage.store import FILE
    from doortally.subscribers.export import Exporter

    config = load_config(config_file, "coordinator") if config_file else None
    folder = config.state_dir if config else state_dir
    assert folder
    path = next(filter(os.path.isfile, (folder / FILE, folder / "coordinator" / FILE)), None)
    if path is None:
        raise UsageError(f"{folder}: no {FILE} can be read there; check the folder and its owner")
    history = History(path)
    if config and config.coordinator:
        exporter = Exporter.of(history, config.coordinator, time.time())
    else:
        exporter = Exporter(history, time.time(), ZoneInfo(history.time_zone()))
    known = sorted({*history.areas(), *exporter.names})
    for id_ in areas:
        if id_ not in known:
            raise UsageError(f"--area: there is no area {id_!r}; {suggest(id_, known)}")
    try:
        return exporter.export(table, list(dict.fromkeys(areas or known)), wanted)
    except ValueError as error:
        raise UsageError(f"--{error}") from None


def _print(pieces: Iterable[bytes], compress: bool) -> None:
    # A file of its own, so that nothing is left to fail a second time as Python exits.
    with (
        suppress(BrokenPipeError),
        open(sys.stdout.fileno(), "wb", closefd=False) as file,
        gzip.GzipFile("", "wb", 1, file) if compress else file as out,
    ):
        out.writelines(pieces)


@app.command()
def schemas(
    folder: Annotated[Path, typer.Argument(help="Where the files go.")],
    prefix: Annotated[str, typer.Option(help="The prefix of the site's topics.")] = "doortally",
) -> None:
    """Write the AsyncAPI document and the JSON Schemas of the MQTT payloads."""
    from doortally.config.values import parse_prefix
    from doortally.subscribers.asyncapi import files

    contents = files(parsed("--prefix", parse_prefix, prefix) or prefix)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in contents.items():
        (folder / name).write_text(text)
        print(folder / name)
