"""What holds whatever happens, in whatever order."""

import math
import random
from collections import Counter
from datetime import time

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from doortally.config.services import AreaConfig
from doortally.occupancy.inputs import Door, SiteSettings
from support.hall import START, Hall, latest_matches

SITE = SiteSettings(
    {
        "hall": AreaConfig(max_dwell=3000, daily_reset=time(9)),
        "lab": AreaConfig(max_dwell=60),
        "booth": AreaConfig(max_dwell=3000, within="hall"),
    },
    {"lab": Door("hall", "lab"), "booth": Door("hall", "booth")},
)
passages = st.tuples(
    st.just("passage"),
    st.sampled_from(["in", "out"]),
    st.none() | st.integers(0, 5),
    st.sampled_from([0, 0.3, 4, 30, -2, -100, -5000]),
    st.sampled_from(["front", "front", "lab", "booth"]),
    st.sampled_from("aab"),
    st.sampled_from([False, False, False, True]),
)
steps = st.lists(
    st.one_of(
        *[passages.map(tuple) for _ in range(4)],
        st.tuples(st.just("wait"), st.sampled_from([1, 40, 700, 4000])),
        st.tuples(
            st.just("command"),
            st.sampled_from(["reset", "set_count"]),
            st.integers(0, 4),
            st.sampled_from(["hall", "booth"]),
        ),
        st.tuples(st.just("restart")),
    ),
    min_size=15,
    max_size=50,
)
quick = settings(max_examples=20, deadline=None, derandomize=True, database=None, phases=[Phase.generate])


def play(script):
    hall = Hall(SITE)
    for name, *arguments in script:
        if name == "passage":
            direction, person, delay, door, camera, uncertain = arguments
            camera = f"{door}-{direction}-{camera}"
            hall.passage(
                direction, person, hall.now + delay, door=door, camera=camera, time_uncertain=uncertain
            )
        else:
            getattr(hall, name)(*arguments)
    hall.flush()
    return hall


@quick
@given(steps)
def test_whatever_happens_the_count_adds_up_and_every_visit_ends(script):
    hall = play(script)
    the_deltas_add_up_to_a_count_that_is_in_its_range_and_within_its_buildings(hall)
    every_visit_ends_exactly_once_and_leaves_nothing_behind(hall)


def the_deltas_add_up_to_a_count_that_is_in_its_range_and_within_its_buildings(hall):
    counts = Counter()
    for event in hall.events:
        counts[event.area] = event.count
        assert counts["booth"] <= counts["hall"]
    for area in SITE.areas:
        count, events = 0, [event for event in hall.events if event.area == area]
        for seq, event in enumerate(events, 1):
            count += event.delta
            assert (event.seq, event.count) == (seq, count)
            assert 0 <= event.low <= count <= event.high
        occupancy, kinds = hall.site.occupancy(area), Counter(event.event_type for event in events)
        assert (occupancy.count, occupancy.entries, occupancy.exits) == (
            count,
            kinds["entered"],
            kinds["exited"],
        )


def every_visit_ends_exactly_once_and_leaves_nothing_behind(hall):
    hall.wait(4000), hall.wait(100)
    matches = latest_matches(hall.events).values()
    assert all(match.final and 0 <= match.confidence <= 1 and (match.dwell_s or 0) >= 0 for match in matches)
    ended = [match.visit for match in matches if match.visit]
    ended += [event.visit for event in hall.events if event.event_type == "expired"]
    assert sorted(ended) == sorted(event.visit for event in hall.events if event.event_type == "entered")
    finals = [event.revises for event in hall.events if event.event_type == "revised" and event.final]
    assert len(finals) == len(set(finals))
    assert not [key for key in hall.store if key.startswith(("template/", "visit/", "exit/"))]
    assert (hall.count("hall"), hall.count("lab")) == (0, 0)


@pytest.mark.parametrize("faces", [0, 0.6, 1])
@pytest.mark.parametrize("seed", range(4))
def test_with_nothing_missed_the_count_is_exact_at_every_moment(seed, faces):
    """Bursts and quiet days, visits of seconds and of weeks, regulars, true counts set, and restarts."""
    chance, hall, inside, outside = random.Random(seed), Hall(seed=seed), [], list(range(60))
    for _ in range(16):
        pace, entering = chance.choice([1, 20, 600, 5000]), chance.choice([0.15, 0.5, 0.5, 0.9])
        for _ in range(chance.randrange(25)):
            hall.wait(0.5 + chance.expovariate(1 / pace), step=4 * 3600)
            way = "in" if not inside or (outside and chance.random() < entering) else "out"
            here, there = (outside, inside) if way == "in" else (inside, outside)
            there.append(here.pop(chance.choice([0, -1, chance.randrange(len(here))])))
            assert hall.count() == len(inside) + (-1 if way == "in" else 1)
            face = there[-1] if chance.random() < faces else None
            hall.passage(way, face, hall.now, since=START + hall.now - 3)
            assert hall.count() == len(inside)
        hall.wait(chance.choice([60, 5 * 3600, 14 * 3600, 3 * 86400]), step=5 * 3600)
        if chance.random() < 0.2:
            hall.command("set_count", len(inside))
        if chance.random() < 0.2:
            hall.restart()
    # A re-entry that was wrongly taken for a missed exit would show here even if it was put right at once.
    assert not [e for e in hall.events if e.delta and e.event_type not in ("entered", "exited")]


# A visit: the wait before it, its length, whether it has a face, and by how much each passage is delayed.
delays = st.sampled_from([0, 0, 3, 400, 20_000, 200_000])
visits = st.tuples(
    st.sampled_from([0, 4, 4, 60, 60, 900, 20_000]),
    st.sampled_from([0, 10, 600, 3000, 50_000, math.inf]),
    st.booleans(),
    st.tuples(delays, delays),
)


def final_count(script, *, late, missed=(), restart_at=None):
    """`script` gives the visits, and `missed` the numbers of the passages that no camera sees."""
    passages, start = [], 1.0
    for person, (wait, length, face, lateness) in enumerate(script):
        start += wait
        for direction, at, delay in zip(("in", "out"), (start, start + length), lateness, strict=True):
            passages.append((at + delay * late, at, direction, person if face else None))
    seen = [p for number, p in enumerate(passages) if number not in missed and p[1] < math.inf]
    hall, end = Hall(), max(at for _, at, *_ in seen) + 203_600
    for number, (arrives, at, direction, person) in enumerate(sorted(seen, key=lambda p: p[0])):
        hall.wait(arrives - hall.now, step=30_000)
        hall.passage(direction, person, at, since=START + at - 3)
        if number == restart_at:
            hall.restart()
    hall.wait(end - hall.now, step=100_000), hall.flush()
    return hall.count()


@quick
@given(st.lists(visits, min_size=1, max_size=9), st.integers(0, 20))
def test_with_nothing_missed_a_short_day_ends_in_the_true_count_in_any_order(script, restart_at):
    stayed = sum(length == math.inf for _, length, *_ in script)
    assert final_count(script, late=True, restart_at=restart_at) == stayed


@quick
@given(
    st.lists(visits, min_size=20, max_size=40), st.sets(st.integers(0, 79), max_size=4), st.integers(0, 80)
)
def test_delay_and_order_do_not_change_the_final_count(script, missed, restart_at):
    # Faces are left out here, because their matches do depend on what had arrived.
    script = [(wait, length, face and not missed, lateness) for wait, length, face, lateness in script]
    on_time = final_count(script, late=False, missed=missed)
    assert final_count(script, late=True, missed=missed, restart_at=restart_at) == on_time
