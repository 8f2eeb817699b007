"""`doortally run`."""

import os
import sys
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from doortally.cli import app
from doortally.errors import DoortallyError, UsageError
from doortally.system.process import prepare_for_video, stop_on_signals

if TYPE_CHECKING:
    from doortally.protocol.events import Event

_SOURCE = "a video, a folder of numbered frames, rtsp://, http:// (MJPEG), /dev/videoN or picamera:N"
_INTERRUPTED = 130


@app.command()
def run(
    entry: Annotated[str, typer.Option(metavar="SRC", help=f"Faces the people coming in: {_SOURCE}.")],
    exit_: Annotated[str | None, typer.Option("--exit", metavar="SRC", help="Faces those going out.")] = None,
    start: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="When the files begin, as in 2026-05-01T09:00:00Z; UTC unless it has an offset.",
            show_default="when the entry file was last changed",
        ),
    ] = None,
    pack: Annotated[str, typer.Option(metavar="NAME", help="A pack's name or folder.")] = "lbp",
    state_dir: Annotated[
        Path | None, typer.Option(help="Keep the count and the open visits here, for the next run.")
    ] = None,
    fps: Annotated[
        float | None,
        typer.Option(help="The rate of a folder of frames, or the one to ask of a local camera."),
    ] = None,
    hidden_faces: Annotated[
        bool, typer.Option("--hidden-faces", help="Also count people whose face never shows.")
    ] = False,
) -> None:
    """Count at one door on this machine, and print each event as a line of JSON."""
    prepare_for_video()
    began = None if start is None else _parse_time(start)
    if fps is not None and not 0.1 <= fps <= 240:
        raise UsageError(f"--fps: {fps:g} is out of range; give 0.1 to 240")

    from doortally.app.standalone.door import run_door

    stop = stop_on_signals()
    lines = _JsonLines(stop)
    finished = run_door(
        entry,
        exit_,
        pack,
        lines.write,
        stop,
        start=began,
        state_dir=state_dir,
        fps=fps,
        hidden_faces=hidden_faces,
    )
    if lines.failure and not isinstance(lines.failure, BrokenPipeError):
        raise DoortallyError(f"cannot write the events ({lines.failure.strerror}); check where stdout goes")
    if not finished and not lines.failure:
        raise typer.Exit(_INTERRUPTED)


def _parse_time(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise UsageError(f"--start: {text!r} is not a time; write it as 2026-05-01T09:00:00Z") from None
    if not 1970 <= moment.year < 3000:
        raise UsageError(f"--start: {text!r} is out of range; give a time from 1970 to 2999")
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


class _JsonLines:
    """Prints events, and stops the run when nobody reads them any more, as after `| head`."""

    def __init__(self, stop: threading.Event) -> None:
        self.failure: OSError | None = None
        self._stop = stop

    def write(self, event: "Event") -> None:
        import msgspec

        try:
            sys.stdout.buffer.write(msgspec.json.encode(event) + b"\n")
            sys.stdout.buffer.flush()
        except OSError as error:
            self.failure = error
            self._stop.set()
            # Or Python would fail again, aloud, when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
