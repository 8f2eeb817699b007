"""A template that takes long to make holds up no frame."""

import threading
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest

from doortally.face.pack import Pack
from doortally.lab.simulation.doorway import SimulatedCamera
from doortally.node.sender import Sender
from doortally.node.service import Node
from doortally.node.sources import open_source
from support.broker import wait_for
from support.commands import scene
from support.site import coordinator, passage, reasons, uplink
from support.streams import Lens, MjpegCamera


def test_a_live_node_goes_on_counting_while_a_template_is_made(broker, pack, monkeypatch):
    stop, finish, fuse, passed = threading.Event(), threading.Event(), Pack.fuse, []
    monkeypatch.setattr(Pack, "fuse", lambda self, shots: finish.wait() and fuse(self, shots))
    pictures = [frame.colour() for frame in SimulatedCamera(scene([1], [0]), 6, fps=10).frames()]
    with ExitStack() as stack:
        service = stack.enter_context(coordinator(broker, pack=pack))
        link = stack.enter_context(uplink(broker, pack=pack))
        assert link.wait_ready(60)
        camera = stack.enter_context(MjpegCamera(Lens(lambda time: pictures[int(10 * time) % len(pictures)])))
        node = Node(link.node, stack.enter_context(open_source(camera.url)), pack, link)
        node.on_closed.append(lambda track: track.direction and passed.append(track))
        thread = threading.Thread(target=node.run, args=(stop,))
        thread.start()
        for undo in (thread.join, stop.set, finish.set):
            stack.callback(undo)
        wait_for(lambda: len(passed) >= 2)
        assert not service.events
        finish.set()
        wait_for(lambda: service.snapshot().areas["hall"].entries >= 2)
        assert service.visits("hall")[0].has_template


def test_a_long_queue_keeps_every_passage_in_order_and_leaves_out_faces():
    finish, sent = threading.Event(), []
    passages = [replace(passage(), shots=["a shot"]) for _ in range(100)]
    slow = SimpleNamespace(fuse=lambda _: finish.wait() and "a template")
    with Sender(slow, lambda report, _: sent.append(report)) as sender:
        for each in passages:
            sender.send(each, None)
        finish.set()
    assert [each.track for each in sent] == [each.track for each in passages]
    assert [each.template for each in sent] == ["a template"] * 32 + [None] * 68


def test_a_failure_on_the_other_thread_stops_the_node():
    with pytest.raises(ZeroDivisionError), Sender(None, lambda *_: 1 / 0) as sender:
        sender.send(passage(), None)


def test_a_passage_is_sent_even_if_its_template_cannot_be_made():
    sent, broken = [], SimpleNamespace(fuse=lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError), Sender(broken, lambda report, _: sent.append(report)) as sender:
        sender.send(replace(passage(), shots=["a shot"]), None)
    assert [report.verdict for report in sent] == ["passed"]


def test_a_node_whose_frame_thread_hangs_does_not_go_on_saying_ok(broker, pack):
    stop, mended = threading.Event(), threading.Event()
    with ExitStack() as stack:
        service = stack.enter_context(coordinator(broker, pack=pack))
        link = stack.enter_context(uplink(broker, pack=pack))
        source = stack.enter_context(open_source(stack.enter_context(MjpegCamera()).url))
        node = Node(link.node, source, pack, link)
        node.on_frame.append(lambda _: node.health.camera == "ok" and mended.wait())
        thread = threading.Thread(target=node.run, args=(stop,))
        thread.start()
        for undo in (thread.join, stop.set, mended.set):
            stack.callback(undo)
        wait_for(lambda: "front-in: camera stalled" in reasons(service), 30)
