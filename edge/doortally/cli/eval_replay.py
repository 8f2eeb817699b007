"""`doortally eval replay`."""

from pathlib import Path
from typing import Annotated

import typer

from doortally.cli.eval import eval_app
from doortally.cli.run import JsonLines, parse_time
from doortally.system.process import stop_on_signals


@eval_app.command()
def replay(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE.csv",
            help="Columns: time (seconds from the start), direction (in, out), and optionally photo, body, "
            "arrives and door.",
        ),
    ],
    start: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="When time 0 was, as in 2026-05-01T09:00:00Z; UTC unless it has an offset.",
            show_default="when the file was last changed",
        ),
    ] = None,
    pack: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A pack's name or folder.", show_default="the config's, or lbp"),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A coordinator's file, for its areas and doors.")
    ] = None,
) -> None:
    """Send recorded passages through the coordinator's logic, and print each event as a line of JSON."""
    began = None if start is None else parse_time(start)

    from doortally.lab.evaluation.replay import replay_file

    events = replay_file(file, began, pack, config)
    stop = stop_on_signals()
    lines = JsonLines(stop)
    for event in events:
        lines.write(event)
        if stop.is_set():
            break
    lines.finish(not stop.is_set())
