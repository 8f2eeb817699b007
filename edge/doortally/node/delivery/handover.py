"""What one run of a node leaves for the next, so that the coordinator knows how long a restart took."""

import logging
from contextlib import suppress
from pathlib import Path

from doortally.protocol.messages import Malformed, PlannedStop, decode, encode
from doortally.system.clock import Clock
from doortally.system.files import replace_file

log = logging.getLogger(__name__)


class Handover:
    """`last_stop` is the note of the latest run that stopped in good order. A crash leaves none."""

    def __init__(self, folder: Path | None, run: str, clock: Clock) -> None:
        self._path, self._run, self._clock = folder and folder / "last-stop", run, clock
        self.last_stop: PlannedStop | None = None
        with suppress(OSError, Malformed):
            self.last_stop = decode(self._path.read_bytes(), PlannedStop) if self._path else None

    def leave_note(self, time: float) -> None:
        stop = PlannedStop(run=self._run, boot=self._clock.boot, time=time)
        try:
            if self._path:
                replace_file(self._path, encode(stop))
        except OSError as error:
            log.warning("%s cannot be written (%s), so this stop will look like a crash", self._path, error)
