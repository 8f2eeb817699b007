"""Keeps a sample of today's stored formats: `PYTHONPATH=tests python tests/samples/make.py`.

Run it once for each new schema version, and never change an earlier sample. Its templates are random numbers.
"""

import gzip
import tempfile
from pathlib import Path

from doortally.app.standalone.broker import EmbeddedBroker
from doortally.coordinator.storage import store
from doortally.node.delivery import outbox
from doortally.system.clock import ManualClock
from support.site import coordinator, deliver, passage, uplink

sample = Path(__file__).with_name(str(max(len(store.MIGRATIONS), len(outbox.MIGRATIONS))))
sample.mkdir()
clock = ManualClock(1_800_000_000)
with EmbeddedBroker() as broker, tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    with uplink(broker, "out", folder, clock) as way_out:
        with coordinator(broker, folder, clock), uplink(broker, "in", clock=clock) as entry:
            clock.seconds = 110
            deliver(entry, passage(1, 10), passage(2, 20), passage(3, 30))
            deliver(way_out, passage(1, 110, shot=1))
        clock.seconds = 220
        way_out.send(passage(2, 220, shot=1))
    for file in ("coordinator.db", "coordinator.key", "outbox.db"):
        (sample / f"{file}.gz").write_bytes(gzip.compress((folder / file).read_bytes(), mtime=0))
