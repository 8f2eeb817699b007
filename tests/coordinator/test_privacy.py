"""What can be recovered from disks and from the link, by someone who has the project's decoders."""

import logging
import random
import re
import shutil
from contextlib import ExitStack, closing
from functools import lru_cache
from itertools import compress

import numpy as np
import pytest

from doortally.coordinator.storage import store
from doortally.coordinator.storage.store import Store
from doortally.face.template import Template
from doortally.node.pictures import send_picture
from doortally.protocol import messages, sealing
from doortally.protocol.sealing import GRACE_S, ROTATE_S, KeyGone, Keyring, SealError, seal
from doortally.system.clock import ManualClock
from doortally.system.database import Database, shield
from support.broker import Subscriber, wait_for
from support.site import coordinator, deliver, outfit, passage, template, uplink

JPEG = b"\xff\xd8\xff\xe0" + random.Random(0).randbytes(3000)


def everything(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@lru_cache(2)
def windows(data):
    """Every run of 8 bytes as a number, sorted, so that a search need not read all of the data."""
    return np.sort(np.ndarray(len(data) - 7, "<u8", data, strides=1))


def traces(secret, data):
    """Whether any 16 bytes of it are there, since a page's end may have split it."""
    pieces = [secret[at : at + 16] for at in range(32, len(secret) - 16, 16)]
    heads, known = np.frombuffer(b"".join(pieces), "<u8")[::2], windows(data)
    likely = known.searchsorted(heads, "right") > known.searchsorted(heads)
    return any(piece in data for piece in compress(pieces, likely))


@pytest.mark.usefixtures("brief_backlog_waits")
def test_only_an_open_visit_s_face_and_clothes_can_be_recovered(mosquitto, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    clock, state = ManualClock(1_800_000_000), tmp_path / "state"
    faces = {(person, shot): template(person, shot).to_bytes() for person in range(30) for shot in (0, 1)}
    outfits = {key: outfit(*key).to_bytes() for key in faces}
    with (
        Subscriber(mosquitto.config, "#") as link,
        coordinator(mosquitto, state, clock, thumbnails=True) as service,
        uplink(mosquitto, "in", tmp_path / "in", clock, thumbnails=True) as entry,
        uplink(mosquitto, "out", tmp_path / "out", clock) as way_out,
    ):
        assert entry.wait_ready(60)
        assert way_out.wait_ready(60)
        clock.seconds = 500
        for person in range(30):
            entry.send(passage(person, 10 * person, clothes=outfit(person)), thumbnail=JPEG)
        deliver(entry)
        # Each template as the database holds it, and so as a stale page would.
        at_rest = dict(service.history._rows("SELECT key, value FROM secrets WHERE key LIKE 'template/%'"))
        clock.seconds = 1000
        deliver(way_out, *(passage(who, 600 + 10 * who, 1, clothes=outfit(who, 1)) for who in range(1, 30)))
        service.flush()
        wait_for(lambda: not service._store.needs_scrub)
        assert service.pictures.thumbnail(service.visits("hall")[0].visit) == JPEG
        assert service.pictures.thumbnail(service.events[1].visit) is None
        # Copied while everything runs, as a thief or a power cut would find it.
        copy = shutil.copytree(state, tmp_path / "copy")
        disks = everything(tmp_path)
        traffic = b"".join(message.payload for message in link.messages)
        reports = [messages.decode(m.payload, messages.Report) for m in link.messages if "/report" in m.topic]
    mosquitto.stop()
    disks += everything(tmp_path)

    sealed = [
        part for report in reports for each in report.passages for part in (each.template, each.clothes)
    ]
    assert len(sealed) >= 2 * 59
    assert max(map(len, sealed[1::2])) <= 256
    assert not any(traces(each, disks) for each in sealed)
    for secret in (*faces.values(), *outfits.values(), JPEG):
        assert not traces(secret, disks)
        assert not traces(secret, traffic)
    assert not re.search(r"\\x|array\(", caplog.text)

    with closing(Store(copy)) as found:
        site, _ = found.load()
    recovered = {key: value for key, value in site.items() if key.startswith("template/")}
    assert set(recovered.values()) == {faces[0, 0], outfits[0, 0]}
    assert {Template.from_bytes(each).pack for each in recovered.values()} == {"made-up", outfit(0).pack}
    assert len(at_rest) == 2 * 30
    assert {key for key, value in at_rest.items() if traces(value.lstrip(b"\0"), disks)} == set(recovered)


def test_rebalancing_leaves_no_copy_of_an_erased_secret():
    """Without `shield`, about one in a thousand stays in the unused middle of a page."""
    rng, alive, erased = random.Random(0), {}, set()
    with closing(Database(None, ["CREATE TABLE s (key TEXT PRIMARY KEY, value BLOB)"], "wal")) as database:
        for round_ in range(100):
            for number in range(40):
                alive[key := str(rng.random())] = b"%012d" % (100 * round_ + number)
                database.sql.execute(
                    "INSERT INTO s VALUES (?, ?)", (key, shield(((b"@" + alive[key]) * 5)[:60]))
                )
            for key in rng.sample(sorted(alive), len(alive) // 5):
                database.sql.execute("DELETE FROM s WHERE key = ?", (key,))
                erased.add(alive.pop(key))
            assert erased.isdisjoint(re.findall(rb"@(\d{12})", database.sql.serialize()))


def test_a_damaged_file_that_is_set_aside_holds_no_readable_template(broker, tmp_path):
    with coordinator(broker, tmp_path) as service, uplink(broker) as node:
        deliver(node, passage(1))
    path = tmp_path / store.FILE
    sound = path.read_bytes()
    path.write_bytes(b"damaged" + sound[7:])
    with coordinator(broker, tmp_path) as service:
        assert service.snapshot().problems
    path.write_bytes(sound)
    with closing(Store(tmp_path)) as repaired:
        assert not [key for key in repaired.load()[0] if key.startswith("template/")]


def test_a_template_that_has_no_key_yet_waits_in_memory_only(broker, tmp_path):
    with uplink(broker, state_dir=tmp_path / "node") as node:
        node.send(passage(1, clothes=outfit(1)))
        assert [(each.template, each.clothes) for _, each in node.outbox.oldest()] == [(None, None)]
        with coordinator(broker, tmp_path / "state") as service:
            deliver(node)
            assert len(service.history._rows("SELECT key FROM secrets WHERE key LIKE 'template/%'")) == 2


def test_a_stolen_node_holds_templates_that_it_cannot_open(broker, tmp_path):
    with coordinator(broker, tmp_path / "state"), uplink(broker, state_dir=tmp_path / "node") as node:
        deliver(node)
    with uplink(broker, state_dir=tmp_path / "node") as node:
        node.send(passage(1, clothes=outfit(1)))
    assert not any(
        traces(each.to_bytes(), everything(tmp_path / "node")) for each in (template(1), outfit(1))
    )
    with (
        coordinator(broker, tmp_path / "state") as service,
        uplink(broker, state_dir=tmp_path / "node") as node,
    ):
        deliver(node)
        assert service.visits("hall")[0].has_template


def test_keys_rotate_and_old_ones_are_destroyed():
    keyring = Keyring()
    assert keyring.rotate(0)
    sealed = seal(b"face", keyring.public_key, "a", "template")
    assert not keyring.rotate(ROTATE_S - 1)
    # However long the coordinator was off, what waited for it still opens.
    assert keyring.rotate(10 * ROTATE_S)
    assert Keyring(keyring.to_bytes()).open(sealed, "a", "template") == b"face"
    for node, content, data in [
        ("b", "template", sealed),
        ("a", "picture", sealed),
        ("a", "template", sealed[:20]),
    ]:
        with pytest.raises(SealError):
            keyring.open(data, node, content)
    assert keyring.rotate(10 * ROTATE_S + GRACE_S)
    with pytest.raises(KeyGone):
        Keyring(keyring.to_bytes()).open(sealed, "a", "template")


def test_a_passage_whose_key_is_gone_still_counts(broker, tmp_path):
    clock, state = ManualClock(1_800_000_000), tmp_path / "state"
    with coordinator(broker, state, clock) as service:
        with uplink(broker, "in", tmp_path / "node", clock) as node:
            deliver(node)
        first = service.history._rows("SELECT value FROM secrets")[0][0].lstrip(b"\0")
        for _ in range(2):
            clock.seconds += sealing.ROTATE_S
            service.tick()
        wait_for(lambda: not service._store.needs_scrub)
        assert not traces(first, everything(state))
        node = uplink(broker, "in", tmp_path / "node", clock)
        node.send(passage(1, clock.seconds))
        with node:
            deliver(node)
        assert service.snapshot().dropped == {"template_key_gone": 1}
        assert [visit.has_template for visit in service.visits("hall")] == [False]


@pytest.mark.parametrize(("on_node", "on_coordinator"), [(False, True), (True, False), (True, True)])
def test_pictures_leave_a_node_only_if_both_ends_allow_it(broker, on_node, on_coordinator):
    with (
        Subscriber(broker.config, "doortally-link/#") as link,
        coordinator(broker, thumbnails=on_coordinator, streams=on_coordinator) as service,
        ExitStack() as stack,
    ):
        # Before the node starts, so that its first reply says that it is watched.
        service.pictures.watch("front-in")
        node = stack.enter_context(uplink(broker, thumbnails=on_node, streams=on_node))
        assert node.wait_ready(60)
        send_picture(node, JPEG)
        node.send(passage(), thumbnail=JPEG)
        deliver(node)
        wait_for(lambda: len(link.payloads("doortally-link/to/front-in/reply")) >= 2)
        allowed = on_node and on_coordinator
        assert service.pictures.watch("front-in") == (JPEG if allowed else None)
        assert service.pictures.thumbnail(service.events[0].visit) == (JPEG if allowed else None)
        assert any(len(message.payload) > len(JPEG) for message in link.messages) == allowed


def test_state_is_for_its_owner_alone(broker, tmp_path):
    state = tmp_path / "state"
    with coordinator(broker, state), uplink(broker, state_dir=state) as node:
        deliver(node, passage(1))
        assert {path.stat().st_mode & 0o77 for path in (state, *state.iterdir())} == {0}
