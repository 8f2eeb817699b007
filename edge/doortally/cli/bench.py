"""`doortally bench`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from doortally.cli import app
from doortally.cli.run import FloorLine, Inside, cameras_of
from doortally.errors import UsageError


class Resolution(StrEnum):
    SMALL = "480p"
    MEDIUM = "720p"
    LARGE = "1080p"


@app.command()
def bench(
    json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    source: Annotated[
        str | None, typer.Option(metavar="SRC", help="Your own clip or camera, for the built-in footage.")
    ] = None,
    count: Annotated[int | None, typer.Option(min=0, help="How many people come in during --source.")] = None,
    floor_line: FloorLine = None,
    inside: Inside = None,
    pack: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="May be repeated.", show_default="lbp")
    ] = None,
    resolution: Annotated[
        list[Resolution] | None,
        typer.Option(help="Of the built-in footage. May be repeated.", show_default="480p"),
    ] = None,
    seconds: Annotated[
        float, typer.Option(help="CPU time for each case. A camera is watched this long, and 10 s at least.")
    ] = 1.0,
    sustain: Annotated[
        float, typer.Option(metavar="MINUTES", help="Then keep every core busy this long, to show heat.")
    ] = 0.0,
    full: Annotated[
        bool,
        typer.Option("--full/--quick", help="Add every resolution and pack, the stages and a cold start."),
    ] = False,
    compare: Annotated[
        tuple[Path, Path] | None,
        typer.Option(metavar="A.json B.json", help="Set two saved runs side by side."),
    ] = None,
) -> None:
    """Measure this board, and say how many cameras it can hold."""
    import msgspec
    from rich.console import Console

    from doortally.lab.bench.results import Clip, read_results
    from doortally.lab.bench.tables import show_comparison, show_results

    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    if compare:
        if json:
            raise UsageError("--compare prints a table; leave --json out")
        show_comparison(console, *map(read_results, compare))
        return
    for key, value, most in (("--seconds", seconds, 3600), ("--sustain", sustain, 1440)):
        if not 0 <= value <= most:
            raise UsageError(f"{key}: {value:g} is out of range; give 0 to {most}")
    if source is None and (count is not None or floor_line or inside):
        raise UsageError("--count, --floor-line and --inside describe your own footage; give --source too")
    if source is not None and resolution:
        raise UsageError("--resolution: --source is timed at its own; leave one of them out")

    from doortally_kernels.jit import defer_kernels

    # Only the measuring processes run kernels.
    defer_kernels()
    from doortally.face.manifest import known_packs
    from doortally.face.pack import load_pack
    from doortally.lab.bench.run import run_bench
    from doortally.node.service import doorway_of

    (camera,) = cameras_of({"in": ["footage"]}, floor_line, inside, None, None).values()
    packs = list(dict.fromkeys(pack or (["lbp", *known_packs()] if full else ["lbp"])))
    for name in packs:
        # A misspelt name should not wait for the footage.
        load_pack(name, scoring_only=True)
    sizes = list(dict.fromkeys(resolution or (Resolution if full else [Resolution.SMALL])))
    footage = sizes if source is None else Clip("your footage", source, count, doorway_of(camera))
    results = run_bench(packs, footage, seconds, 60 * sustain, full=full)
    if json:
        print(msgspec.json.format(msgspec.json.encode(results)).decode())
    else:
        show_results(console, results, stages=full)
