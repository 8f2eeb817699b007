"""The times that a live camera's pictures get, however they arrive."""

import numpy as np
import pytest

from doortally.node.gaps import FrameGaps
from doortally.node.sources.base import every_frame
from doortally.node.sources.waiting import MAX_BYTES, MAX_WAIT, Grab, WaitingPictures

TAKEN = np.arange(300) / 15


def times(arrivals, stamps):
    queue, found = WaitingPictures(), []
    for arrived, stamp in zip(arrivals, stamps, strict=True):
        while queue.ready(arrived):
            found.append(queue.take()[1])
        queue.put(Grab(None, None, stamp), arrived)
    while queue.ready(np.inf):
        found.append(queue.take()[1])
    return np.array(found)


def clumped(gap):
    return 100 + np.ceil(TAKEN / gap) * gap + TAKEN % gap / 100


@pytest.mark.parametrize("gap", [0.25, 0.5, 2.4])
@pytest.mark.parametrize("stamps", [TAKEN + 7000, [None] * 300], ids=["stamped", "bare"])
def test_pictures_that_come_in_clumps_are_all_given_evenly(gap, stamps):
    found = times(clumped(gap), stamps)
    assert len(found) == 300
    assert np.diff(found)[75:-40] == pytest.approx(1 / 15, abs=0.04)


@pytest.mark.parametrize(
    "stamps",
    [TAKEN * 0.5, TAKEN * 2, TAKEN * 0, TAKEN % 7, TAKEN + 3600 * (TAKEN > 8), -TAKEN],
    ids=["slow", "fast", "stopped", "wraps", "jumps", "backwards"],
)
def test_a_wrong_clock_on_the_camera_does_not_change_the_pace(stamps):
    found = times(TAKEN + 100, stamps)
    assert np.diff(found)[80:] == pytest.approx(1 / 15, abs=0.04)
    assert (np.abs(found - (TAKEN + 100)) < 3).all()


@pytest.mark.parametrize("seed", range(20))
def test_times_rise_and_are_never_ahead_of_arrival(seed):
    random = np.random.default_rng(seed)
    arrivals = np.cumsum(random.exponential(0.1, 200) ** 2 * 5)
    stamps = [None if random.random() < 0.1 else stamp for stamp in np.cumsum(random.normal(0.1, 0.1, 200))]
    found = times(arrivals, stamps)
    assert (np.diff(found) > 0).all()
    assert found[-1] < arrivals[-1] + 0.01


@pytest.mark.parametrize("size", [1000, 3 << 20])
def test_what_waits_for_a_slow_reader_is_bounded_and_the_rest_is_counted(size):
    queue, left = WaitingPictures(), []
    queue.wants = every_frame
    for time in TAKEN:
        queue.put(Grab(None, None, time, size), time)
    while queue.ready(TAKEN[-1]):
        left.append(queue.take()[1])
    assert left[0] >= TAKEN[-1] - MAX_WAIT
    assert size <= len(left) * size <= MAX_BYTES
    assert queue.dropped == 300 - len(left)


def slow_times(looks):
    gaps = FrameGaps()
    return [time for time in looks if gaps.look(time) or gaps.problem]


def test_too_few_frames_show_within_seconds_and_mend():
    steady = np.arange(0, 60, 0.1)
    assert not slow_times(steady) + slow_times(np.arange(0, 60, 0.25))
    assert not slow_times(steady[(steady < 20) | (steady > 20.6)])
    for rate in (0.5, 2, 3):
        assert slow_times(np.arange(0, 60, 1 / rate))[0] <= 2
    slow = slow_times(steady[(steady < 20) | (steady > 22.3)])
    assert 22 < slow[0] < slow[-1] < 30
