"""`doortally count`."""

import logging
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from doortally.cli import app
from doortally.cli.run import (
    INTERRUPTED,
    Annotate,
    Aspect,
    FloorLine,
    Fps,
    Inside,
    cameras_of,
    parse_time,
    parsed,
    sum_up,
)
from doortally.errors import DoortallyError, UsageError
from doortally.system.files import check_output
from doortally.system.process import stop_on_signals

if TYPE_CHECKING:
    from doortally.app.recordings.footage import Footage
    from doortally.config.services import NodeConfig

log = logging.getLogger(__name__)


@app.command()
def count(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Videos, or folders of them.")],
    floor_line: FloorLine = None,
    inside: Inside = None,
    interval: Annotated[Literal["15m", "hour", "day"], typer.Option(help="The length of a period.")] = "hour",
    time_zone: Annotated[
        str | None,
        typer.Option(
            metavar="ZONE", help="Of the files' names and the periods.", show_default="this machine's"
        ),
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None,
        typer.Option(help="Whether a name such as 5-1-2026 begins with the day or the month."),
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="When the first file begins. The others follow it in order of name."
        ),
    ] = None,
    passages: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write each passage's time and direction as CSV.")
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="OUT.png", help="Draw the totals, or with no line the proposed one."),
    ] = None,
    annotate: Annotate = None,
    fps: Fps = None,
    aspect: Aspect = None,
) -> None:
    """Count one camera's recordings, and print totals as CSV. With no floor line, propose one."""
    from zoneinfo import ZoneInfo

    from doortally_kernels.jit import defer_kernels

    defer_kernels()
    from doortally.app.recordings import totals
    from doortally.app.recordings.counter import count_passages
    from doortally.app.recordings.footage import Footage
    from doortally.app.recordings.survey import find_files, survey
    from doortally.app.standalone.annotation import Annotator
    from doortally.config.values import parse_time_zone
    from doortally.counting.pacing import INTERVAL
    from doortally.node.sources import Capture
    from doortally.system.progress import bar

    (camera,) = cameras_of({"both": ["recordings"]}, floor_line, inside, fps, aspect, match=()).values()
    capture = Capture(fps=camera.fps, aspect=camera.aspect, interval=INTERVAL)
    zone = parsed("--time-zone", lambda text: ZoneInfo(parse_time_zone(text)), time_zone)
    began, files = None if start is None else parse_time(start, zone), find_files(sources)
    for option, path in {"--passages": passages, "--plot": plot, "--annotate": annotate}.items():
        if path:
            check_output(option, path, files)
    if plot and plot.suffix.lower() not in ((".png", ".svg", ".pdf") if floor_line else (".png",)):
        raise UsageError(f"--plot: {plot} is no picture's name; end it in .png")
    if not floor_line and (passages or annotate):
        raise UsageError("--floor-line: is missing; to have one proposed, leave out the other options")
    if floor_line and plot and find_spec("matplotlib") is None:
        raise UsageError("--plot needs matplotlib; run `pip install 'doortally[plots]'`")

    with bar("Reading the files", len(files)) as show:
        # To propose a line, it does not matter when the files were made.
        recordings, problems = survey(files, capture, zone, date_order, began if floor_line else 0.0, show)
    if not recordings:
        _name_problems(problems, UsageError.status)
    if not floor_line:
        footage = Footage(recordings, capture)
        status = _propose(footage, camera, plot or Path("proposed-line.png"))
        _name_problems(problems + footage.problems, status)
    stop = stop_on_signals()
    with (
        Annotator(annotate, [camera]) if annotate else nullcontext() as annotator,
        bar("Counting", sum(recording.length for recording in recordings)) as show,
    ):
        tally = count_passages(recordings, camera, capture, stop, show, annotator)

    rows = totals.periods(tally, interval, zone)
    if passages:
        passages.write_text("".join(totals.passages_csv(tally, zone)), newline="")
    if plot and rows:
        totals.plot(rows, plot)
    print(*totals.totals_csv(rows), sep="", end="", flush=True)
    if tally.slow:
        log.warning("Some footage has under four frames a second, so people in it may have been missed.")
    filmed = timedelta(seconds=round(sum(row.filmed_s for row in rows)))
    print(f"{'Stopped after' if stop.is_set() else 'Watched'} {filmed} of footage.", file=sys.stderr)
    sum_up(sum(row.entries for row in rows), sum(row.exits for row in rows), tally.seen, has_line=True)
    _name_problems(problems + tally.problems, INTERRUPTED if stop.is_set() else 0)


def _propose(footage: "Footage", camera: "NodeConfig", path: Path) -> int:
    """Returns the exit status."""
    import cv2

    from doortally.app.recordings.line import WALKS, propose_line
    from doortally.system.progress import bar

    check_output("--plot", path, [])
    with bar("Following people", WALKS) as show:
        found = propose_line(footage, camera, stop_on_signals(), show)
    if found is None:
        log.error("Nobody was seen to walk through the picture, so no line is proposed. Give busier footage.")
        return DoortallyError.status
    proposal, picture = found
    path.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
    print(f"{proposal.crossed} of {proposal.paths} paths cross the line that is drawn in {path}.")
    line = ",".join(f"{share:g}" for end in proposal.line for share in end)
    for side, (x, y) in zip(("A, where the arrow points", "B"), proposal.sides, strict=True):
        print(f"If the inside is {side}, add:\n  --floor-line {line} --inside {x:g},{y:g}")
    return 0


def _name_problems(problems: Sequence[str], status: int) -> None:
    """Ends the command. A damaged file makes a failure of what would have been a success."""
    for problem in dict.fromkeys(problems):
        print(f"doortally {problem}", file=sys.stderr)
    raise typer.Exit(status or int(bool(problems)))
