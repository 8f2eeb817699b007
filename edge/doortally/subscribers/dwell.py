"""How long people stay, in a few numbers."""

import statistics
from collections.abc import Sequence

from msgspec import Struct

from doortally.config.values import DAY
from doortally.coordinator.storage.history import History
from doortally.protocol.events import SCHEMA


class Dwell(Struct, frozen=True, kw_only=True):
    """How long the latest matched visits lasted: at most 100, of the last 7 days. Null if there are none."""

    schema: int = SCHEMA
    area: str
    visits: int
    median_s: float | None
    mean_s: float | None


def latest(history: History, area: str, now: float) -> Dwell:
    return summarise(area, history.dwells(area, now - 7 * DAY, limit=100))


def summarise(area: str, dwells: Sequence[float]) -> Dwell:
    return Dwell(
        area=area,
        visits=len(dwells),
        median_s=round(statistics.median(dwells), 1) if dwells else None,
        mean_s=round(statistics.fmean(dwells), 1) if dwells else None,
    )
