"""What a benchmark run found. This is its JSON: add fields, never rename them."""

from pathlib import Path

import msgspec
from msgspec import Struct

from doortally.counting.doorway import Doorway
from doortally.errors import UsageError
from doortally.system.board import Board, Vitals

SCHEMA = 1
_MAX_BYTES = 16 * 2**20


class Clip(Struct, frozen=True):
    """What is to be timed. `expected` is the number of people who come in."""

    scene: str
    source: str
    expected: int | None = None
    doorway: Doorway | None = None


class Spread(Struct, frozen=True, kw_only=True):
    calls: int
    median_ms: float
    p99_ms: float


class Case(Struct, frozen=True, kw_only=True):
    """One scene at one resolution with one pack, on one core.

    `fps` is the frames looked at in a second of CPU time, decoding included. `decode_ms` and `process_ms` are
    the CPU time for each such frame, so a camera's frames that are decoded and passed over add to the first.
    """

    scene: str
    resolution: str
    pack: str
    frames: int
    fps: float
    decode_ms: float
    process_ms: float
    stages: dict[str, Spread]
    counted: int
    expected: int | None
    peak_memory_mb: float

    @property
    def key(self) -> tuple[str, str, str]:
        return self.scene, self.resolution, self.pack


class Start(Struct, frozen=True, kw_only=True):
    """Seconds from launch until a node could take its first frame. Cold includes compiling the kernels."""

    warm_s: float
    cold_s: float | None


class Sample(Vitals, frozen=True, kw_only=True):
    """A moment of the sustained run. `fps` is one core's, while all of them work."""

    at_s: float
    fps: float


class Hold(Struct, frozen=True, kw_only=True):
    """How many cameras the board can hold at one resolution with one pack. `limit` is what forbids more."""

    resolution: str
    pack: str
    cameras: int
    limit: str


class Capacity(Struct, frozen=True, kw_only=True):
    holds: list[Hold]
    provisional: bool
    reasons: list[str]
    summary: str
    miscounted: bool = False


class Results(Struct, frozen=True, kw_only=True):
    schema: int
    version: str
    time: str
    footage: str
    board: Board
    before: Vitals
    after: Vitals
    start: Start
    cases: list[Case]
    sustained: list[Sample]
    verdict: Capacity


class _Versioned(Struct):
    schema: int


def read_results(path: Path) -> Results:
    try:
        with path.open("rb") as file:
            text = file.read(_MAX_BYTES).decode("utf-8-sig")
        if msgspec.json.decode(text, type=_Versioned).schema > SCHEMA:
            raise UsageError(f"--compare: {path} comes from a newer doortally; compare it with that version")
        return msgspec.json.decode(text, type=Results)
    except OSError as error:
        raise UsageError(f"--compare: {path} cannot be read ({error.strerror}); check the path") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(
            f"--compare: {path} is not a benchmark's result ({error}); make one with `doortally bench --json`"
        ) from None
