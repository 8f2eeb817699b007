"""How many are inside, on days that are unlike the others. Faces are drawn, so these tests check logic."""

from datetime import time

import msgspec
import numpy as np
import pytest

from doortally.config.services import AreaConfig
from doortally.occupancy.count import logbook
from doortally.occupancy.inputs import BlindTime, Door, SiteSettings
from doortally.occupancy.site import ADRIFT
from support.hall import START, Hall, kinds

HOUR, DAY = 3600, 86400
# `START` is at 08:00, so this is three hours into each of these tests' days.
NIGHT = time(11)
with_and_without_faces = pytest.mark.parametrize("faces", [True, False])


class Days(Hall):
    """A hall that is given whole visits, and sends the passages that are seen as their time comes."""

    def __init__(self, faces, settings=None, **area):
        super().__init__(settings, **area)
        self._faces, self._chance, self._due, self._people = faces, np.random.default_rng(1), [], 0
        self._visits = []

    def visits(self, entered, left, missed=(0, 0), arrives=(0, 0)):
        """Times are in hours. Entries and exits reach the coordinator no earlier than `arrives`."""
        for times in zip(*np.broadcast_arrays(entered, left), strict=True):
            self._visits.append(times)
            self._people += 1
            for direction, at, rate, until in zip(("in", "out"), times, missed, arrives, strict=True):
                if self._chance.random() >= rate:
                    self._due.append((HOUR * max(at, until), HOUR * float(at), direction, self._people))

    def ordinary_day(self, day, missed=(0, 0), visits=200):
        entered = 24 * day + self._chance.uniform(8, 18, visits)
        self.visits(entered, entered + self._chance.lognormal(np.log(0.75), 0.5, visits), missed)

    def until(self, hour):
        """Returns the count at that hour."""
        self._due.sort(reverse=True)
        while self._due and self._due[-1][0] <= hour * HOUR:
            arrives, at, direction, person = self._due.pop()
            self._advance(float(arrives))
            self.passage(direction, person if self._faces else None, at, since=START + at - 3)
        self._advance(hour * HOUR)
        self.wait(300)
        return self.count()

    @property
    def state(self):
        return self.site.occupancy("hall")

    @property
    def inside(self):
        return sum(entered <= self.now / HOUR - 1 / 12 < left for entered, left in self._visits)

    def _advance(self, until):
        while (tick := (self.now // 1800 + 1) * 1800) <= until:
            self.wait(tick - self.now)
        self.now = max(self.now, until)


def between(start, end, people):
    return np.linspace(start, end, people)


@with_and_without_faces
@pytest.mark.parametrize("set_at_11", [False, True])
def test_an_exam_day_keeps_its_people(faces, set_at_11):
    hall = Days(faces, daily_reset=NIGHT)
    for day in range(4):
        hall.ordinary_day(day, missed=(0.02, 0.02))
    hall.visits(72 + between(9, 9.5, 80), 72 + between(15.2, 15.5, 80))
    if set_at_11:
        hall.until(72 + 11)
        hall.command("set_count", hall.site.occupancy("hall").count + 1)
    for hour in (13, 14, 15):
        assert hall.until(72 + hour) == pytest.approx(hall.inside, abs=8)
    assert hall.inside > 80
    assert hall.until(96 + 3) == 0


@with_and_without_faces
@pytest.mark.parametrize("max_dwell", [None, 12 * HOUR])
def test_people_who_leave_after_their_visit_expired_are_not_subtracted_twice(faces, max_dwell):
    hall = Days(faces, max_dwell=max_dwell)
    hall.visits(between(0, 0.1, 10), between(12.42, 12.52, 10))
    hall.visits(between(11.9, 12, 10), 99)
    # Only the user's own limit is evidence that the first ten have left.
    assert hall.until(12.2) == (10 if max_dwell else 20)
    assert hall.until(13) == hall.until(18) == 10


@with_and_without_faces
def test_a_hotel_keeps_its_guests_through_the_night(faces):
    hall = Days(faces)
    hall.ordinary_day(0)
    hall.visits(between(14, 22, 70), 48 + between(7, 10, 70))
    assert [hall.until(hour) for hour in (27, 36, 51, 60)] == [70, 70, 70, 0]
    hall.wait(5 * HOUR)
    assert hall.templates() == []


def test_the_default_12_hours_erase_a_template_and_leave_the_count():
    hall = Hall()
    hall.enter(1)
    assert kinds(hall.wait(13 * HOUR, step=HOUR)) == [("expired", 0)]
    assert (hall.count(), hall.templates()) == (1, [])
    hall.restart()
    assert kinds(hall.leave(1)) == [("exited", -1)]


@pytest.mark.parametrize(("faces", "people"), [(True, 120), (False, 120), (True, 3000)])
def test_a_hall_is_empty_once_all_have_left(faces, people):
    hall = Days(faces)
    hall.visits(between(19, 19.9, people), np.random.default_rng(0).permutation(between(22, 22.3, people)))
    assert [hall.until(hour) for hour in (21, 22.3, 23)] == [people, 0, 0]


@with_and_without_faces
@pytest.mark.parametrize("cut_off", ["in", "out"])
@pytest.mark.parametrize(("hours", "visits"), [(5, 20), (50 / 60, 1000), (60, 60)])
def test_a_node_that_was_cut_off_ends_in_the_true_count(faces, cut_off, hours, visits):
    hall = Days(faces)
    entered = between(0, 0.8 * hours, visits)
    hall.visits(entered, entered + 0.15 * hours, arrives=(hours, 0) if cut_off == "in" else (0, hours))
    assert hall.until(hours) == hall.until(hours + 13) == 0
    if cut_off == "in":
        assert max(event.count for event in hall.events) <= 1


@with_and_without_faces
@pytest.mark.parametrize("arrives", [(16, 16.01), (16.01, 16)])
def test_one_backlog_counted_before_the_other_ends_in_the_true_count(faces, arrives):
    hall = Days(faces)
    hall.visits(between(8, 8.9, 30), between(9.2, 10, 30), arrives=(0, arrives[1]))
    hall.visits(between(9, 14.9, 300), between(9.9, 15.8, 300), arrives=arrives)
    hall.visits(between(15, 15.9, 41), 99, arrives=(arrives[0], 0))
    assert hall.until(16.01) == hall.until(18) == 41


def test_a_late_exit_takes_back_the_exit_that_a_re_entry_implied():
    hall = Hall()
    for person in range(10):
        hall.enter(person)
    hall.enter(3, at=500)
    hall.restart()
    assert kinds(hall.leave(3, at=300)) == [("exited", 0)]
    hall.wait(600, step=60)
    assert hall.count() == 10


@pytest.mark.parametrize(("retention", "most_passages"), [(DAY, 10_000), (30 * DAY, 100)])
def test_old_passages_are_summed_up_and_erased(monkeypatch, retention, most_passages):
    monkeypatch.setattr(logbook, "MAX_PASSAGES", most_passages)
    hall = Days(False, SiteSettings({"hall": AreaConfig()}, retention=retention))
    hall.visits(between(7, 8, 40), 999)
    for day in range(4):
        hall.ordinary_day(day, visits=60)
        assert hall.until(24 * day + 15) == hall.inside
        assert sum(key.startswith("passages/") for key in hall.store) <= 8
        hall.restart()
    assert hall.until(24 * 6) == 40


def test_one_late_exit_takes_back_only_one_of_the_exits_that_re_entries_implied():
    hall = Hall()
    for person in range(10):
        hall.enter(person)
    for number in range(4):
        hall.enter(3 + number, at=500 + 20 * number)
    assert kinds(hall.leave(3, at=300)) == [("exited", 0)]
    assert kinds(hall.leave(9, at=310)) == [("exited", -1)]
    hall.wait(600, step=60)
    assert hall.count() == 9


@with_and_without_faces
def test_people_who_move_in_and_night_staff_are_never_taken_for_missed_exits(faces):
    hall = Days(faces)
    for day in range(4):
        hall.ordinary_day(day, visits=40)
        hall.visits(24 * day + between(15, 15.1, 4), 999)
        hall.visits(24 * day + between(18, 18.1, 5), 24 * day + 33)
    assert [hall.until(24 * day + 28) for day in range(4)] == [9, 13, 17, 21]


@pytest.mark.parametrize(("faces", "missed"), [(True, (0, 0.1)), (False, (0, 0.1)), (False, (0.1, 0))])
def test_misses_that_the_resets_measured_are_allowed_for(faces, missed):
    hall = Days(faces, daily_reset=NIGHT)
    for day in range(4):
        hall.ordinary_day(day, missed)
    # On the first day nothing has been measured.
    assert hall.until(12) == hall.state.entries - hall.state.exits
    hall.until(72 + 4)
    before = hall.state
    hall.restart()
    count, after = hall.until(72 + 17), hall.state
    plain = max(after.entries - before.entries - after.exits + before.exits, 0)
    assert abs(count - hall.inside) < abs(plain - hall.inside) / 2
    assert (after.low <= hall.inside <= after.high, after.quality) == (True, "ok")


def test_the_range_widens_with_traffic_and_narrows_as_the_books_balance():
    hall, widths = Days(faces=False, daily_reset=NIGHT), []
    for day in range(3):
        hall.ordinary_day(day, visits=100)
        for hour in (4, 12, 17):
            assert hall.until(24 * day + hour) == hall.inside
            widths.append(hall.state.high - hall.state.low)
    assert 0 == widths[0] < widths[1] < widths[2]
    assert widths[2] > widths[5] > widths[8] <= 1
    assert all(event.low <= event.count <= event.high for event in hall.events)


def test_an_area_that_never_empties_owns_up_to_its_drift_until_its_count_is_set():
    hall = Days(faces=False, capacity=60)
    entered = between(0, 72, 720)
    hall.visits(np.delete(entered, np.s_[::20]), np.delete(entered, np.s_[::20]) + 2)
    hall.visits(entered[::20], entered[::20] + 2, missed=(0, 1))
    hall.until(6)
    assert hall.state.quality == "ok"
    for hour in (30, 42, 54):
        hall.until(hour), hall.restart()
        assert (hall.state.low <= hall.inside <= hall.state.high, hall.state.reasons) == (True, (ADRIFT,))
    (corrected, *_) = [e for e in hall.command("set_count", int(hall.inside)) if e.event_type == "corrected"]
    assert (corrected.low, corrected.high, hall.state.quality) == (hall.inside, hall.inside, "ok")
    # The same rate would have added nine people by now.
    assert hall.until(72) == pytest.approx(hall.inside, abs=5)


def test_a_max_dwell_keeps_the_range_of_such_an_area_narrow():
    hall = Days(faces=False, max_dwell=3 * HOUR)
    entered = between(0, 60, 600)
    hall.visits(entered, entered + 2)
    assert hall.until(54) == hall.inside
    assert (hall.state.high - hall.state.low <= 20, hall.state.quality) == (True, "ok")


@pytest.mark.parametrize("cause", ["inside before the cameras", "a slip", "a blind camera"])
def test_an_error_with_another_cause_is_no_measured_miss_rate(cause):
    hall = Days(faces=False, daily_reset=NIGHT)
    hall.until(4)
    if cause == "inside before the cameras":
        hall = Days(faces=False)
        hall.visits(between(0, 1, 15), between(8, 12, 15), missed=(1, 0))
    for day in range(2):
        hall.ordinary_day(day)
    if cause == "a blind camera":
        hall.visits(between(9, 10, 15), 11, missed=(0, 1))
        hall.until(11.5)
        hall.site.unwatched(
            "hall", BlindTime(START + 10.5 * HOUR, START + 11.5 * HOUR, ("out",)), START + hall.now
        )
        assert hall.state.low <= hall.inside
    hall.until(26)
    hall.command("set_count", 500 if cause == "a slip" else 0)
    assert hall.until(24 + 16) == hall.inside


@pytest.mark.parametrize(("people", "count"), [(300, 0), (333, 20)])
def test_an_audit_measures_a_miss_rate(people, count):
    """On the day before, the door's cameras counted 300 each way. Some taps came late."""
    hall = Days(faces=False)
    for way, tapped in (("in", 300), ("out", 280), ("out", people)):
        hall.site.audited("a", Door(None, "hall"), way, tapped, 300, START)
    hall.command("set_count", 50)
    hall.visits(between(8, 18, 200), between(8.5, 18.5, 200))
    assert 50 - hall.until(20) == pytest.approx(count, rel=0.3)
    assert count or hall.state.high - hall.state.low <= 4


@pytest.mark.parametrize("upgraded", [False, True])
def test_a_backlog_that_is_older_than_the_log_still_yields_to_a_correction(upgraded):
    hall = Hall(SiteSettings({"hall": AreaConfig()}, retention=DAY))
    hall.enter(1, at=10), hall.wait(90), hall.command("set_count", 25)
    hall.wait(100 if upgraded else 3 * DAY)
    if upgraded:
        hall.store["site"] = msgspec.msgpack.encode([2, "epoch", "drawn"])
    hall.restart()
    assert kinds(hall.enter(2, at=50) + hall.enter(3, at=150)) == [("entered", 0), ("entered", 1)]
    hall.wait(600, step=60)
    assert hall.count() == 26


def test_one_check_does_not_steer_the_count_for_weeks():
    """Ten entries were missed on the first day, and none since."""
    hall = Days(faces=False)
    hall.command("set_count", 0)
    hall.ordinary_day(0, visits=50)
    hall.visits(between(9, 12, 10), 20, missed=(1, 0))
    hall.until(27), hall.command("reset")
    for day in range(1, 15):
        hall.ordinary_day(day, visits=50)
    assert hall.until(15 * 24) <= 3
