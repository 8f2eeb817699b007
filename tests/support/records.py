"""History without a coordinator: a store that is told what happened and when it was heard."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

from doortally.coordinator.storage.curve import quarter_of
from doortally.coordinator.storage.store import Batch, Store
from doortally.protocol.events import Corrected, Entered, Exited, moment
from doortally.subscribers.export import Exporter, TotalsSelection


def at(text):
    return datetime.fromisoformat(text).timestamp()


class Records:
    """Counts the area `hall` as a plain counter does, which stops at 0."""

    def __init__(self, folder=None):
        self.store, self.count, self.now, self._waiting = Store(folder), 0, 0.0, []
        self._doors = {}

    def _head(self, time, heard, count):
        delta, self.count, self.now = count - self.count, count, max(self.now, heard or time)
        seq = self.store.last_event + len(self._waiting) + 1
        times = {"time": moment(time), "recorded_at": moment(self.now)}
        return {
            "id": str(seq),
            "epoch": "e",
            "seq": seq,
            "area": "hall",
            "delta": delta,
            "count": count,
        } | times

    def enter(self, time, heard=None, door="front", count=None):
        head = self._head(time, heard, self.count + 1 if count is None else count)
        self._waiting.append(Entered(**head, visit=head["id"], door=door))

    def leave(self, time, heard=None, door="front"):
        match = {"visit": None, "entered_at": None, "dwell_s": None, "confidence": 0.0, "final": True}
        self._waiting.append(Exited(**self._head(time, heard, max(self.count - 1, 0)), **match, door=door))

    def correct(self, time, count, reason="set_count"):
        self._waiting.append(Corrected(**self._head(time, None, count), reason=reason))

    def commit(self):
        """Each door's camera has counted since the day before its first passage."""
        for event in self._waiting:
            self._doors.setdefault(
                getattr(event, "door", "front"), quarter_of(event.time.timestamp() - 86400)
            )
        watched = [
            ("hall", door, since, quarter_of(max(self.now, since))) for door, since in self._doors.items()
        ]
        self.store.commit(Batch(events=self._waiting, watched=watched), self.now)
        self._waiting = []

    def totals(self, zone="UTC", table="totals", **wanted):
        self.commit()
        return totals(self.store.history, self.now, zone, table, **wanted)


def totals(history, now, zone="UTC", table="totals", **wanted):
    pieces = Exporter(history, now, ZoneInfo(zone)).export(table, ["hall"], TotalsSelection(**wanted))
    return json.loads(b"".join(pieces))


def column(rows, name):
    return [row[name] for row in rows]
