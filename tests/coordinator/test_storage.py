"""Old, damaged and full disks."""

import gzip
import json
import random
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from doortally.config.services import AreaConfig
from doortally.coordinator.storage import store
from doortally.errors import DoortallyError, UsageError
from doortally.node.delivery import outbox
from doortally.node.delivery.outbox import Outbox
from doortally.protocol.messages import SentPassage
from doortally.system.clock import ManualClock
from doortally.system.database import Database
from support.broker import wait_for
from support.site import MadeUpPack, coordinator, deliver, passage, reasons, stored_visits, uplink

pytestmark = pytest.mark.usefixtures("brief_backlog_waits")

SAMPLES = Path(__file__).parents[1] / "samples"
START = 1_800_000_000


def hall(service):
    return service.snapshot().areas["hall"]


def stored(number, template=b"sealed" * 100):
    return SentPassage("run", number, "boot", number, number, number, template=template)


def drain(box):
    passages = []
    while batch := box.oldest():
        passages += [each for _, each in batch]
        box.confirm(batch[-1][0])
    return passages


def unpack(version, folder):
    for sample in (SAMPLES / str(version)).glob("*.gz"):
        (folder / sample.stem).write_bytes(gzip.decompress(sample.read_bytes()))


@pytest.mark.parametrize("version", range(1, max(len(store.MIGRATIONS), len(outbox.MIGRATIONS)) + 1))
def test_the_kept_sample_of_each_format_opens(broker, tmp_path, version):
    """samples/make.py made it: persons 1 to 3 came in and 1 left; 2's exit still waits in the outbox."""
    unpack(version, tmp_path)
    clock = ManualClock(START + 1000)
    with coordinator(broker, tmp_path, clock) as service, uplink(broker, "out", tmp_path, clock) as node:
        deliver(node)
        assert service.snapshot().problems == []
        assert (hall(service).count, hall(service).entries, hall(service).exits) == (1, 3, 2)
        assert [visit.dwell_s for visit in stored_visits(service.history)] == [100, 200, None]


def test_a_migration_runs_whole_or_not_at_all(tmp_path):
    path, first = tmp_path / "a.db", "CREATE TABLE a (x); INSERT INTO a VALUES (1)"
    Database(path, [first], "wal").close()
    with pytest.raises(DoortallyError, match="cannot be opened"):
        Database(path, [first, "ALTER TABLE a ADD y DEFAULT 2; nonsense"], "wal")
    with closing(Database(path, [first, "ALTER TABLE a ADD y DEFAULT 3"], "wal")) as database:
        assert database.sql.execute("SELECT * FROM a").fetchall() == [(1, 3)]
    before = path.read_bytes()
    with pytest.raises(DoortallyError, match="format 2, from a later release"):
        Database(path, [first], "wal")
    assert path.read_bytes() == before


def test_two_processes_cannot_share_a_state_folder(tmp_path):
    with closing(Outbox(tmp_path)), pytest.raises(UsageError, match="in use by another process"):
        Outbox(tmp_path)


DAMAGE = {
    "emptied": lambda data: b"",
    "zeroed": lambda data: bytes(len(data)),
    "cut short": lambda data: data[: len(data) // 2],
    "overwritten": lambda data: data[:1024] + random.Random(0).randbytes(len(data) - 1024),
    "a record": lambda data: data.replace(b"first_seen", b"first_xeen"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_state_is_set_aside_and_reported(broker, tmp_path, damage):
    with coordinator(broker, tmp_path) as service, uplink(broker) as node:
        deliver(node, passage(1))
        epoch = hall(service).epoch
    path = tmp_path / store.FILE
    path.write_bytes(damaged := DAMAGE[damage](path.read_bytes()))
    with coordinator(broker, tmp_path) as service:
        assert "coordinator.db.damaged-1" in service.snapshot().problems[0]
        assert (hall(service).count, reasons(service)) == (0, ("coordinator: state lost",))
        assert service.history.replay("hall", epoch, 1).gone
    assert (tmp_path / "coordinator.db.damaged-1").read_bytes() == damaged


def test_damage_that_shows_only_in_use_is_set_aside_at_the_next_start(broker, tmp_path):
    """An index that no longer matches its table passes SQLite's quick check."""
    clock = ManualClock(START)
    with coordinator(broker, tmp_path, clock), uplink(broker, clock=clock) as node:
        deliver(node, passage(1, 0))
    with closing(sqlite3.connect(tmp_path / store.FILE, isolation_level=None)) as sql:
        sql.executescript(
            "PRAGMA writable_schema = ON;"
            "UPDATE sqlite_master SET sql = replace(sql, 'area, seq)', 'seq, area)')"
        )
    clock.seconds = 1e7
    with coordinator(broker, tmp_path, clock) as service:
        wait_for(lambda: service._failure)
        with pytest.raises(DoortallyError, match="the database has failed"):
            service.check()
    with coordinator(broker, tmp_path, clock) as service:
        assert "it failed in use" in service.snapshot().problems[0]


def test_no_flipped_byte_stops_an_outbox(tmp_path):
    with closing(Outbox(tmp_path)) as box:
        for number in range(1, 4):
            box.put(stored(number))
    sound, rng = (tmp_path / "outbox.db").read_bytes(), random.Random(0)
    places = [place for place, byte in enumerate(sound) if byte and byte not in b"sealed"] + [*range(100)]
    for place in rng.sample(places, 60):
        data = bytearray(sound)
        data[place] ^= 1 << rng.randrange(8)
        (tmp_path / "outbox.db").write_bytes(data)
        try:
            box = Outbox(tmp_path)
        except DoortallyError as error:
            assert "later release" in str(error), place  # noqa: PT017
            continue
        with closing(box):
            box.put(stored(9))
            assert drain(box)[-1] == stored(9), place
            assert not len(box), place


def test_a_damaged_outbox_is_reported_to_the_coordinator(broker, tmp_path):
    (tmp_path / "outbox.db").write_bytes(bytes(4096))
    with coordinator(broker) as service, uplink(broker, state_dir=tmp_path) as node:
        deliver(node, passage(1))
        assert "outbox.db.damaged-1" in service.snapshot().nodes[0].outbox.problems[0]
        assert (hall(service).count, reasons(service)) == (1, ("front-in: outbox damaged",))


@pytest.mark.parametrize("change", ["the key is lost", "the pack is another"])
def test_the_count_and_visits_outlive_their_templates(broker, tmp_path, change):
    with coordinator(broker, tmp_path) as service, uplink(broker) as node:
        deliver(node, passage(1), passage(2))
    pack = MadeUpPack("another" if "pack" in change else "made-up")
    if "key" in change:
        (tmp_path / "coordinator.key").unlink()
    with coordinator(broker, tmp_path, pack=pack) as service:
        assert hall(service).count == 2
        assert [visit.has_template for visit in service.visits("hall")] == [False, False]


def test_a_full_outbox_gives_up_templates_before_counts_and_says_so(tmp_path):
    with closing(Outbox(tmp_path, max_templates=3, max_passages=8)) as box:
        for number in range(1, 9):
            box.put(stored(number))
        assert (box.backlog().templates_given_up, box.backlog().passages_lost) == (5, 0)
        assert "gives up templates" in box.backlog().problems[0]
        box.put(stored(9))
        assert box.backlog().passages_lost == 1
    with closing(Outbox(tmp_path)) as box:
        assert [(each.number, bool(each.template)) for each in drain(box)] == [
            (n, n > 6) for n in range(2, 10)
        ]


def fill_disk(sql):
    """The file may not grow, which SQLite reports exactly as it does a full disk."""
    sql.execute("PRAGMA max_page_count = 1")


def test_a_node_with_a_full_disk_trades_templates_for_counts_then_uses_memory(tmp_path):
    with closing(Outbox(tmp_path)) as box:
        for number in range(1, 21):
            box.put(stored(number))
        fill_disk(box._database.sql)
        for number in range(21, 201):
            box.put(stored(number))
        with closing(sqlite3.connect(tmp_path / "outbox.db")) as disk:
            assert disk.execute("SELECT count(*) FROM passages").fetchone() == (200,)
        box._database.sql.execute("PRAGMA query_only = ON")
        box.put(stored(201))
        assert "cannot be written" in box.backlog().problems[-1]
        assert [each.number for each in drain(box)] == list(range(1, 202))
        box._database.sql.execute("PRAGMA query_only = OFF")
    with closing(Outbox(tmp_path)) as box:
        assert not len(box)


def test_a_coordinator_with_a_full_disk_confirms_nothing_and_loses_nothing(broker, tmp_path):
    with coordinator(broker, tmp_path) as service, uplink(broker) as node:
        deliver(node, passage(0))
        with service._lock:
            fill_disk(service._store._sql)
        for person in range(1, 30):
            node.send(passage(person))
        wait_for(lambda: "coordinator: disk full" in reasons(service))
        assert hall(service).entries == len(service.events) < 30
        assert len(node.outbox) >= 30 - len(service.events)
        assert "free some space" in service.snapshot().problems[0]
        with service._lock:
            service._store._sql.execute("PRAGMA max_page_count = 1000000")
        deliver(node)
        # The node is still "catching up" until a report of its own says that nothing waits.
        wait_for(lambda: hall(service).quality == "ok", 10, what=lambda: reasons(service))
    with coordinator(broker, tmp_path) as service:
        assert hall(service).entries == len(stored_visits(service.history)) == 30


def test_history_ends_with_retention_and_hourly_totals_remain(broker, tmp_path):
    clock = ManualClock(START)
    with (
        coordinator(broker, tmp_path, clock, retention=2.0, areas={"hall": AreaConfig()}) as service,
        uplink(broker, "in", clock=clock) as entry,
        uplink(broker, "out", clock=clock) as way_out,
    ):
        history = service.history
        deliver(entry, passage(1, 0), passage(2, 0))
        clock.seconds = 1
        deliver(way_out, passage(2, 1, shot=1))
        service.flush()
        epoch, seq = hall(service).epoch, hall(service).seq
        assert [json.loads(event)["seq"] for event in history.replay("hall", epoch, 1).events] == [2, 3, 4]
        assert history.replay("hall", epoch, 0, limit=2)[2:] == (False, True)
        assert sorted(str(visit.ended) for visit in stored_visits(history)) == ["None", "exit"]
        assert history.curve("hall", START - 60, START + 60, 1) == [
            (START - 60, 0),
            (START, 2),
            (START + 1, 1),
        ]
        clock.seconds = 10
        wait_for(lambda: not history.replay("hall", None, 0).events)
        assert stored_visits(history) == []
        assert history.replay("hall", epoch, seq - 1).gone
        assert not history.replay("hall", epoch, seq).gone
        assert list(zip(*history.quarters("hall", 0, 2**40), strict=True)) == [(START, 2, 1, 2, 1, 1, 1.0)]
        assert history.curve("hall", START + 900, START + 1000) == [(START + 900, 1)]
        assert service._store._sql.execute("SELECT * FROM changes").fetchall() == []


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_passage_keeps_to_its_budget_of_bytes_on_a_node(tmp_path):
    def written():
        return int(Path("/proc/thread-self/io").read_text().split()[3])

    with closing(Outbox(tmp_path)) as box:
        before = written()
        for number in range(1, 11):
            box.put(stored(number))
            box.confirm(number)
        assert 1000 < (written() - before) / 10 < 24_000


def test_an_idle_node_and_coordinator_write_nothing(broker, tmp_path, monkeypatch):
    monkeypatch.setattr("doortally.node.delivery.uplink.HEARTBEAT_S", 0.05)
    monkeypatch.setattr("doortally.coordinator.service.CHORES_S", 0.05)
    state = tmp_path / "state"

    def files():
        return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in state.iterdir()}

    with coordinator(broker, state) as service, uplink(broker, state_dir=state) as node:
        deliver(node, passage(1))
        wait_for(lambda: service._published == 1 and not service._store.needs_scrub)
        before, serial = files(), node._serial
        wait_for(lambda: node._answered > serial + 20)
        assert files() == before
