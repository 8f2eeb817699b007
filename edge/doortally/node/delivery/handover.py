"""What one run of a node leaves for the next, so that the coordinator can judge what a restart has cost."""

import logging
import math
from collections import deque
from contextlib import suppress
from pathlib import Path

from doortally.counting.reports import TrackClosed, TrackOpened, Verdict
from doortally.protocol.messages import Malformed, PlannedStop, decode, encode
from doortally.system.clock import Clock
from doortally.system.files import replace_file

log = logging.getLogger(__name__)

# The door's traffic is the higher of its rates over these many seconds.
_WINDOWS_S = (60.0, 600.0)
# Whoever came into view this shortly before a stop is about to pass unseen.
_APPROACH_S = 3.0


class Handover:
    """`last_stop` is the note of the latest run that stopped in good order. A crash leaves none."""

    def __init__(self, folder: Path | None, run: str, clock: Clock) -> None:
        self._path, self._run, self._clock = folder and folder / "last-stop", run, clock
        self._passages: deque[float] = deque(maxlen=1000)
        self._approach = -math.inf
        self.last_stop: PlannedStop | None = None
        with suppress(OSError, Malformed):
            self.last_stop = decode(self._path.read_bytes(), PlannedStop) if self._path else None

    def saw(self, track: TrackOpened | TrackClosed) -> None:
        if isinstance(track, TrackOpened):
            self._approach = track.time
        elif track.verdict == Verdict.PASSED:
            self._passages.append(track.time)

    def leave_note(self) -> None:
        now = self._clock.monotonic()
        rate = max(sum(time > now - window for time in self._passages) / window for window in _WINDOWS_S)
        stop = PlannedStop(
            run=self._run,
            boot=self._clock.boot,
            time=now,
            passages_per_s=rate,
            approaching=bool(now - self._approach < _APPROACH_S),
        )
        try:
            if self._path:
                replace_file(self._path, encode(stop))
        except OSError as error:
            log.warning("%s cannot be written (%s), so this stop will look like a crash", self._path, error)
