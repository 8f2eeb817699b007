"""`doortally run`, and the options that `count` shares with it."""

import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from doortally.cli import app
from doortally.errors import UsageError
from doortally.system.process import stop_on_signals

if TYPE_CHECKING:
    from doortally.config.services import Direction, NodeConfig
    from doortally.protocol.events import Event

T = TypeVar("T")

_SOURCE = "a video, a folder of numbered frames, rtsp://, http://, /dev/videoN or picamera:N"
_OPTIONS = {"both": "--both", "in": "--entry", "out": "--exit"}
INTERRUPTED = 130

FloorLine = Annotated[
    str | None,
    typer.Option(
        metavar="X1,Y1,X2,Y2",
        help="A line on the floor that people cross, in shares of the picture from its top left. "
        "`doortally count` proposes one.",
    ),
]
Inside = Annotated[
    str | None, typer.Option(metavar="X,Y", help="Any point on the area's side of the floor line.")
]
Annotate = Annotated[
    Path | None,
    typer.Option(metavar="OUT.mp4", help="Also write the footage with its tracks, line, verdicts and count."),
]
Fps = Annotated[
    float | None,
    typer.Option(help="The rate of a recording with no time stamps, or the one to ask of a local camera."),
]
Aspect = Annotated[
    str | None, typer.Option(metavar="W:H", help="The true shape of a squeezed picture, as in 16:9.")
]


@app.command()
def run(
    both: Annotated[
        list[str] | None, typer.Option(metavar="SRC", help=f"Counts both ways: {_SOURCE}.")
    ] = None,
    entry: Annotated[
        list[str] | None, typer.Option(metavar="SRC", help="Faces the people coming in.")
    ] = None,
    exit_: Annotated[
        list[str] | None, typer.Option("--exit", metavar="SRC", help="Faces those going out.")
    ] = None,
    floor_line: FloorLine = None,
    inside: Inside = None,
    match: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WHAT",
            help="What exits are matched by: faces, clothes or none.",
            show_default="faces,clothes",
        ),
    ] = None,
    annotate: Annotate = None,
    start: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="When the files begin, as in 2026-05-01T09:00:00Z; UTC unless it has an offset.",
            show_default="when the first file was last changed",
        ),
    ] = None,
    pack: Annotated[str, typer.Option(metavar="NAME", help="A pack's name or folder.")] = "lbp",
    state_dir: Annotated[
        Path | None, typer.Option(help="Keep the count and the open visits here, for the next run.")
    ] = None,
    fps: Fps = None,
    aspect: Aspect = None,
    transport: Annotated[
        str | None,
        typer.Option(metavar="tcp|udp", help="What RTSP must use.", show_default="TCP if it works"),
    ] = None,
    certificate: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SHA256",
            help="Accept only the TLS certificate with this fingerprint; one for each camera.",
        ),
    ] = None,
    hidden_faces: Annotated[
        bool, typer.Option(help="Whether to count people whose face never shows.")
    ] = True,
) -> None:
    """Count at one door on this machine, and print each event as a line of JSON."""
    began = None if start is None else parse_time(start)

    from doortally_kernels.jit import defer_kernels

    defer_kernels()
    from doortally.app.standalone.door import run_door
    from doortally.config import values

    cameras = cameras_of(
        {"both": both, "in": entry, "out": exit_},
        floor_line,
        inside,
        fps,
        aspect,
        match=parsed("--match", values.parse_match, ",".join(match or values.TRAITS)),
        transport=parsed("--transport", values.parse_transport, transport),
        certificate=parsed("--certificate", values.parse_fingerprints, ",".join(certificate or ())),
        hidden_faces=hidden_faces,
    )

    stop = stop_on_signals()
    lines = JsonLines(stop)
    known = Path(typer.get_app_dir("doortally"))
    finished, verdicts = run_door(
        cameras,
        pack,
        lines.write,
        stop,
        start=began,
        state_dir=state_dir,
        annotate=annotate,
        certificates=known,
    )
    if not lines.failure:
        sum_up(lines.written["entered"], lines.written["exited"], verdicts.total(), bool(floor_line))
    lines.finish(finished)


def sum_up(entries: int, exits: int, seen: int, has_line: bool) -> None:
    """`seen` is the number of tracks."""
    print(f"Counted {entries} in and {exits} out.", file=sys.stderr)
    if seen and not entries + exits:
        cause = (
            "nobody crossed the floor line. --annotate OUT.mp4 shows why"
            if has_line
            else "without --floor-line, only those who walk towards or away from the camera count"
        )
        remedy = "To have a line proposed, give a recording to `doortally count` with no other options."
        print(f"People were seen, but {cause}. {remedy}", file=sys.stderr)


def parsed(option: str, parse: Callable[[str], T], text: str | None) -> T | None:
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None


def cameras_of(
    sources: "dict[Direction, list[str] | None]",
    floor_line: str | None,
    inside: str | None,
    fps: float | None,
    aspect: str | None,
    **settings: object,
) -> "dict[str, NodeConfig]":
    """The cameras that were given, by their option. `settings` are more node keys, which all of them get."""
    from doortally.app.standalone.door import door_camera
    from doortally.config import values
    from doortally.config.yamlfile import Invalid

    if fps is not None and not 0.1 <= fps <= 240:
        raise UsageError(f"--fps: {fps:g} is out of range; give 0.1 to 240")
    settings |= {
        "floor_line": parsed("--floor-line", values.parse_line, floor_line),
        "inside": parsed("--inside", values.parse_point, inside),
        "aspect": parsed("--aspect", values.parse_aspect, aspect),
        "fps": fps,
    }
    given = {direction: source for direction, source in sources.items() if source}
    if not given:
        raise UsageError("no camera is given; use --both SRC, or --entry SRC and perhaps --exit SRC")
    if len(given) > 1 and "both" in given:
        raise UsageError("--both: counts both ways by itself; leave --entry and --exit out")
    if len(given) > 1 and floor_line:
        raise UsageError("--floor-line: fits one picture only; give one camera, or leave the line out")
    cameras = {}
    for direction, (source, *more) in given.items():
        option = _OPTIONS[direction]
        if more:
            raise UsageError(
                f"{option}: takes one source; for several files of one camera, use `doortally count`"
            )
        try:
            cameras[option] = door_camera(direction, source, **settings)
        except Invalid as error:
            blamed = option if error.key == "source" else f"--{error.key.replace('_', '-')}"
            raise UsageError(f"{blamed}: {error.problem}") from None
    return cameras


def parse_time(text: str, zone: tzinfo | None = UTC) -> float:
    """A time with no offset is in `zone`, or with None in this machine's."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise UsageError(f"--start: {text!r} is not a time; write it as 2026-05-01T09:00:00Z") from None
    if not 1970 <= moment.year < 3000:
        raise UsageError(f"--start: {text!r} is out of range; give a time from 1970 to 2999")
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()


class JsonLines:
    """Prints events, and stops the run when nobody reads them any more, as after `| head`."""

    def __init__(self, stop: threading.Event) -> None:
        self.failure: OSError | None = None
        self.written: Counter[str] = Counter()
        self._stop = stop

    def write(self, event: "Event") -> None:
        import msgspec

        self.written[event.event_type] += 1
        try:
            sys.stdout.buffer.write(msgspec.json.encode(event) + b"\n")
            sys.stdout.buffer.flush()
        except OSError as error:
            self.failure = error
            self._stop.set()
            # Or Python would fail again, aloud, when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def finish(self, complete: bool) -> None:
        """Ends the command with the right status. A reader that has left is no failure."""
        if self.failure and not isinstance(self.failure, BrokenPipeError):
            raise self.failure
        if not complete and not self.failure:
            raise typer.Exit(INTERRUPTED)
