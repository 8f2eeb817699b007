"""The aiming view's advice, on real footage of a well-placed camera and on spoilt copies of it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from doortally.counting.frames import Frame
from doortally.counting.pipeline import Pipeline
from doortally.node.sources import Capture, open_source
from doortally.web.advice import Adviser
from support.pages import real_pack


@pytest.fixture(scope="module")
def views(data):
    """Each frame of one person's approach, with its tracks."""
    pipeline, seen = Pipeline(real_pack()), []
    with open_source(str(data / "chokepoint/one_entrant_one_passerby.mp4"), "clip", Capture()) as source:
        for frame in source.frames(pipeline.wants):
            pipeline.process(frame)
            seen.append((frame.gray.copy(), frame.time, tuple(pipeline.tracks())))
    return seen


def advice(views):
    adviser = Adviser()
    for gray, tracks in views:
        adviser.see(gray, tracks)
    adviser.see(gray, ())
    assert adviser.findings()
    return [finding.advice.partition(".")[0] for finding in adviser.findings() if finding.advice]


def tracked(pictures):
    pipeline = Pipeline(real_pack())
    for gray, time in pictures:
        pipeline.process(Frame(gray, time, None))
        yield gray, tuple(pipeline.tracks())


def against_a_window(gray, tracks):
    """A camera exposes for the window, and leaves the face dim."""
    lit = np.full_like(gray, 245)
    for track in tracks:
        x, y, size, _ = (max(round(value), 0) for value in track.box)
        lit[y : y + size, x : x + size] = gray[y : y + size, x : x + size] // 2
    return lit


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda gray: gray, []),
        (lambda gray: cv2.resize(gray, None, fx=0.3, fy=0.3, interpolation=cv2.INTER_AREA), ["too small"]),
        (lambda gray: cv2.GaussianBlur(gray, (0, 0), 3.5), ["blurred"]),
        (lambda gray: gray // 5, ["too dark"]),
    ],
    ids=["as filmed", "small", "blurred", "dark"],
)
def test_a_spoilt_picture_gets_the_one_advice_that_mends_it(views, spoil, expected):
    found = advice(tracked((spoil(gray), time) for gray, time, _ in views))
    assert found == [f"Faces are {words}" for words in expected]


def test_backlight_is_told_from_darkness(views):
    assert advice((against_a_window(gray, tracks), tracks) for gray, _, tracks in views) == [
        "Faces are backlit"
    ]


def test_a_camera_thirty_degrees_higher_is_too_high(views):
    higher = (
        (gray, [replace(track, pitch=track.pitch + 30) for track in tracks]) for gray, _, tracks in views
    )
    assert advice(higher) == ["Faces are seen from too high"]


def test_nothing_is_said_of_someone_who_is_still_far(views):
    adviser = Adviser()
    for gray, _, tracks in [view for view in views if view[2]][:10]:
        adviser.see(gray, tracks)
    assert adviser.findings() == []
