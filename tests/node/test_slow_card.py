"""A card that is slow to write holds up neither a node's frames nor its reports."""

import random
import threading
import time
from contextlib import ExitStack, closing, contextmanager

import pytest

from doortally.node.delivery.outbox import Outbox
from doortally.node.service import Node
from doortally.node.sources import open_source
from doortally.protocol.messages import SentPassage
from support.broker import wait_for
from support.site import coordinator, passage, uplink
from support.streams import MjpegCamera


def delay_commits(outbox, delay):
    transaction = outbox._database.transaction

    @contextmanager
    def slow():
        with transaction() as sql:
            yield sql
            delay()

    outbox._database.transaction = slow


def test_passages_are_counted_while_the_card_hangs(broker, pack, tmp_path):
    stop, mended, frames = threading.Event(), threading.Event(), []
    with ExitStack() as stack:
        service = stack.enter_context(coordinator(broker, pack=pack))
        link = stack.enter_context(uplink(broker, pack=pack, state_dir=tmp_path))
        assert link.wait_ready(60)
        source = stack.enter_context(open_source(stack.enter_context(MjpegCamera()).url))
        node = Node(link.node, source, pack, link)

        def someone_passes(_):
            frames.append(None)
            if len(frames) <= 12:
                link.send(passage(len(frames)))

        node.on_frame.append(someone_passes)
        delay_commits(link.outbox, mended.wait)
        thread = threading.Thread(target=node.run, args=(stop,))
        thread.start()
        for undo in (thread.join, stop.set, mended.set):
            stack.callback(undo)
        wait_for(lambda: service.snapshot().areas["hall"].count == 12)


@pytest.mark.parametrize("seed", range(5))
def test_saving_behind_loses_and_repeats_nothing(tmp_path, seed):
    rng, confirmed = random.Random(seed), []

    def confirm_some(box, most):
        for number, sent in box.oldest()[:most]:
            confirmed.append(sent.number)
            box.confirm(number)

    with closing(Outbox(tmp_path)) as box, box.saving_behind():
        delay_commits(box, lambda: time.sleep(0.003))
        for number in range(1, 101):
            box.put(SentPassage("run", number, "boot", 0, 0, 0, template=b"sealed"))
            time.sleep(rng.random() * 0.002)
            confirm_some(box, rng.choice([0, 0, 0, 1, 3]))
    with closing(Outbox(tmp_path)) as box:
        assert len(box) == 100 - len(confirmed)
        while len(box):
            confirm_some(box, 100)
    assert confirmed == list(range(1, 101))
