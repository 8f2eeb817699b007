"""`doortally export` and `doortally schemas`."""

import os
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from doortally.cli import app
from doortally.errors import DoortallyError, UsageError


class Table(StrEnum):
    visits = "visits"
    hours = "hours"
    totals = "totals"


class Interval(StrEnum):
    quarter = "15m"
    hour = "hour"
    day = "day"
    week = "week"


class Split(StrEnum):
    door = "door"


class Format(StrEnum):
    csv = "csv"
    excel = "excel"
    json = "json"


@app.command()
def export(
    table: Annotated[
        Table, typer.Argument(help="One row a visit, an hour in which something happened, or a period.")
    ] = Table.visits,
    config_file: Annotated[Path | None, typer.Option("--config", help="The coordinator's YAML file.")] = None,
    state_dir: Annotated[Path | None, typer.Option(help="Or its state folder, or that of `run`.")] = None,
    area: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this area. Repeatable.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="As in 2026-05-01T09:00.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="A bare date includes that day.")] = None,
    interval: Annotated[Interval | None, typer.Option(help="The period of `totals`. Default: hour.")] = None,
    by: Annotated[Split | None, typer.Option(help="Split `totals` by door.")] = None,
    format_: Annotated[
        Format, typer.Option("--format", help="excel is CSV, marked so that Excel reads accents.")
    ] = Format.csv,
) -> None:
    """Print visits or totals as CSV or JSON. The coordinator may be running."""
    import time
    from contextlib import closing
    from zoneinfo import ZoneInfo

    from doortally.config.services import load_config
    from doortally.config.yamlfile import suggest
    from doortally.coordinator.storage.history import History
    from doortally.subscribers.export import Exporter, TotalsSelection

    if (config_file is None) == (state_dir is None):
        raise UsageError("give either --config with the coordinator's file, or --state-dir")
    if (interval or by) and table is not Table.totals:
        raise UsageError("--interval and --by are for totals; run `doortally export totals`")
    wanted = TotalsSelection(
        since=since,
        until=until,
        format=format_.value,
        interval=(interval or Interval.hour).value,
        by=by.value if by else None,
    )
    config = load_config(config_file, "coordinator") if config_file else None
    with closing(History(_database(config.state_dir if config else state_dir))) as history:
        if config and config.coordinator:
            exporter = Exporter.of(history, config.coordinator, time.time())
        else:
            exporter = Exporter(history, time.time(), ZoneInfo(history.time_zone()))
        known = sorted({*history.areas(), *exporter.names})
        for id_ in area or ():
            if id_ not in known:
                raise UsageError(f"--area: there is no area {id_!r}; {suggest(id_, known)}")
        try:
            pieces = exporter.export(table.value, list(dict.fromkeys(area or known)), wanted)
        except ValueError as error:
            raise UsageError(f"--{error}") from None
        _print(pieces)


def _database(state_dir: Path | None) -> Path:
    from doortally.coordinator.storage.store import FILE

    assert state_dir
    path = next(filter(os.path.isfile, (state_dir / FILE, state_dir / "coordinator" / FILE)), None)
    if path is None:
        raise UsageError(f"{state_dir}: no {FILE} can be read there; check the folder and its owner")
    return path


def _print(pieces: Iterable[bytes]) -> None:
    try:
        # A file of its own, so that nothing is left to fail a second time as Python exits.
        with open(sys.stdout.fileno(), "wb", closefd=False) as out:
            out.writelines(pieces)
    except BrokenPipeError:
        pass
    except OSError as error:
        raise DoortallyError(f"cannot write the rows ({error.strerror}); check where stdout goes") from None


@app.command()
def schemas(
    folder: Annotated[Path, typer.Argument(help="Where the files go.")],
    prefix: Annotated[str, typer.Option(help="The prefix of the site's topics.")] = "doortally",
) -> None:
    """Write the AsyncAPI document and the JSON Schemas of the MQTT payloads."""
    from doortally.config.values import parse_prefix
    from doortally.subscribers.asyncapi import files

    try:
        contents = files(parse_prefix(prefix))
    except ValueError as error:
        raise UsageError(f"--prefix: {error}") from None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in contents.items():
            (folder / name).write_text(text)
            print(folder / name)
    except OSError as error:
        raise UsageError(f"{folder}: cannot be written ({error.strerror}); choose another folder") from None
