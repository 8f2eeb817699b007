"""The files that `run` has counted into a state folder, so that none counts twice and a cut loses nobody."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from doortally.counting.frames import Frame
from doortally.counting.reports import TrackClosed
from doortally.errors import DoortallyError, UsageError
from doortally.node.sources.base import Wants
from doortally.node.sources.video import VideoFile
from doortally.system.files import replace_file

# In seconds. A file that begins this near the end of the last one continues it.
_JOINED = 1.0
# The seconds before such a file that are watched again, and by how much two runs may time one passage apart.
_REWIND, _SLACK = 10.0, 2.5
_KEPT = 20_000
_SAMPLE_BYTES = 1 << 20


class Counted(msgspec.Struct):
    """One camera's file. Times are Unix times, and `passages` holds the time and direction of the latest."""

    camera: str
    path: str
    digest: str
    start: float
    end: float
    passages: list[tuple[float, str]] = []


class Sequel:
    """A file that is being counted, after the `earlier` files of its state folder."""

    def __init__(self, file: VideoFile, camera: str, start: float, earlier: Sequence[Counted]) -> None:
        self._file, path = file, Path(file.name).absolute()
        self.record = Counted(
            camera, str(path).encode(errors="replace").decode(), _digest(path), start, start
        )
        if any(other.digest == self.record.digest for other in earlier):
            raise UsageError(
                f"--state-dir: {file.name} has been counted into this folder already; "
                "give the next file, or another folder"
            )
        self._before: list[Counted] = []
        for other in reversed([other for other in earlier if other.camera == camera]):
            if abs(other.end - start) >= _JOINED or other.end < self.record.start - _REWIND:
                break
            self._before.insert(0, other)
            start = other.start
        self._reported = [passage for other in self._before for passage in other.passages]

    def frames(self, wants: Wants) -> Iterator[Frame]:
        """Times below 0 are from the files before, which show where the people on the line came from."""
        offset = -sum(other.end - other.start for other in self._before)
        for other in self._before:
            with suppress(UsageError), VideoFile(Path(other.path), "", self._file.capture) as file:
                if _digest(Path(other.path)) == other.digest:
                    yield from _tail(file, offset, wants)
            offset += other.end - other.start
        for frame in self._file.frames(wants):
            self.record.end = self.record.start + frame.time
            yield frame
        self.record.end = self.record.start + self._file.played

    def is_new(self, passage: TrackClosed) -> bool:
        """Whether no earlier run has reported this passage. Call it once for each."""
        time = self.record.start + passage.time
        twins = [old for old in self._reported if old[1] == passage.direction and abs(old[0] - time) < _SLACK]
        if twins and passage.since < 0:
            self._reported.remove(min(twins, key=lambda old: abs(old[0] - time)))
            return False
        if passage.time > -_SLACK:
            self.record.passages = [*self.record.passages[-50:], (time, str(passage.direction))]
        return passage.time > -_SLACK


def _tail(file: VideoFile, offset: float, wants: Wants) -> Iterator[Frame]:
    since = -_REWIND - offset
    for number, stretch in enumerate(each for each in file.stretches(since) if each.end > since):
        if number == 0:
            file.resume(stretch, offset + stretch.start)
        for frame in file.frames_of(stretch, lambda time: time >= since and wants(offset + time)):
            yield replace(frame, time=offset + frame.time)


def _digest(path: Path) -> str:
    """Of the size and both ends, which tell recordings apart without reading gigabytes."""
    with path.open("rb") as file:
        head, size = file.read(_SAMPLE_BYTES), path.stat().st_size
        file.seek(max(size - _SAMPLE_BYTES, 0))
        return hashlib.sha256(b"%d %b %b" % (size, head, file.read())).hexdigest()[:32]


def load_counted(state_dir: Path) -> list[Counted]:
    path = state_dir / "counted.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[Counted]) if path.exists() else []
    except (OSError, msgspec.DecodeError):
        raise DoortallyError(f"--state-dir: {path} cannot be read; check it, or remove it") from None


def save_counted(state_dir: Path, earlier: Sequence[Counted], sequels: Sequence[Sequel]) -> None:
    new = [sequel.record for sequel in sequels if sequel.record.end > sequel.record.start]
    recent = min((record.end for record in new), default=-math.inf) - _REWIND
    for record in (record for record in earlier if record.end < recent):
        record.passages = []
    replace_file(state_dir / "counted.json", msgspec.json.encode([*earlier, *new][-_KEPT:]))
