"""How many are inside, on days that are unlike the others. Faces are drawn, so these tests check logic."""

import numpy as np
import pytest

from doortally.occupancy import logbook
from doortally.occupancy.site import AreaSettings, SiteSettings
from support.hall import START, Hall, kinds

HOUR, DAY = 3600, 86400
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
    def inside(self):
        return sum(entered <= self.now / HOUR - 1 / 12 < left for entered, left in self._visits)

    def _advance(self, time):
        while (tick := (self.now // 1800 + 1) * 1800) <= time:
            self.wait(tick - self.now)
        self.now = max(self.now, time)


def between(start, end, people):
    return np.linspace(start, end, people)


@with_and_without_faces
@pytest.mark.parametrize("set_at_11", [False, True])
def test_an_exam_day_keeps_its_people(faces, set_at_11):
    hall = Days(faces)
    for day in range(4):
        hall.ordinary_day(day, missed=(0.02, 0.02))
    hall.visits(72 + between(9, 9.5, 80), 72 + between(15.2, 15.5, 80))
    if set_at_11:
        hall.until(72 + 11)
        hall.command("set_count", hall.site.occupancy("hall").count + 1)
    for hour in (13, 14, 15):
        assert hall.until(72 + hour) == pytest.approx(hall.inside, abs=6)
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


@with_and_without_faces
def test_missed_exits_that_were_measured_are_allowed_for(faces):
    hall = Days(faces)
    for day in range(4):
        hall.ordinary_day(day, missed=(0, 0.08))
    # On the first night nothing has been measured, and the people left over may be real.
    assert hall.until(27) == hall.site.occupancy("hall").entries - hall.site.occupancy("hall").exits > 8
    assert hall.until(48 + 3) == hall.until(72 + 3) == 0
    before = hall.site.occupancy("hall")
    hall.restart()
    count, after = hall.until(72 + 17), hall.site.occupancy("hall")
    plain = after.entries - before.entries - after.exits + before.exits
    assert abs(count - hall.inside) < (plain - hall.inside) / 2


@with_and_without_faces
def test_a_few_who_stay_the_night_are_kept_where_nothing_was_ever_missed(faces):
    hall = Days(faces)
    for day in range(4):
        hall.ordinary_day(day)
    hall.visits([48 + 17] * 2, 72 + 17)
    assert [hall.until(hour) - hall.inside for hour in (48 + 27, 72 + 12, 96 + 3)] == [0, 0, 0]


@with_and_without_faces
def test_one_night_that_balanced_by_chance_does_not_keep_missed_exits_for_a_day(faces):
    hall = Days(faces)
    for day in range(3):
        hall.ordinary_day(day, visits=400)
    hall.visits(24 + between(9, 17, 5), 24 + between(10, 18, 5), missed=(0, 1))
    assert hall.until(24 + 23) == 5
    assert abs(hall.until(48 + 12) - hall.inside) <= 2


def test_faces_show_that_night_staff_are_no_missed_exits():
    hall = Days(faces=True)
    for day in range(4):
        hall.ordinary_day(day)
        hall.visits(24 * day + between(21, 21.1, 3), 24 * day + between(31, 31.1, 3))
    assert [hall.until(hour) - hall.inside for hour in (27, 36, 51, 60, 75, 84)] == [0] * 6


def test_people_who_were_inside_before_the_cameras_are_no_measured_misses():
    hall = Days(faces=False)
    hall.visits(between(0, 1, 30), between(8, 12, 30), missed=(1, 0))
    for day in range(2):
        hall.ordinary_day(day)
    assert hall.until(24 + 15) == hall.inside


def test_after_a_blind_exit_camera_the_next_night_empties_the_area():
    hall = Days(faces=False)
    for day in range(3):
        hall.ordinary_day(day)
    hall.visits(48 + between(9, 10, 60), 48 + 11, missed=(0, 1))
    hall.until(48 + 11)
    hall.site.unwatched("hall", START + hall.now)
    assert hall.until(72 + 12) == hall.inside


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
    hall = Days(False, SiteSettings({"hall": AreaSettings()}, retention=retention))
    hall.visits(between(7, 8, 40), 999)
    for day in range(4):
        hall.ordinary_day(day, visits=60)
        assert hall.until(24 * day + 15) == hall.inside
        assert sum(key.startswith("passages/") for key in hall.store) <= 8
        hall.restart()
    assert hall.until(24 * 6) == 40


def test_the_worked_example_in_the_docs():
    hall = Days(faces=False)
    for midnight in (0, 24, 48):
        entered = midnight + between(8, 18, 300)
        hall.visits(np.delete(entered, np.s_[25::50]), np.delete(entered, np.s_[25::50]) + 1)
        hall.visits(entered[25::50], entered[25::50] + 1, missed=(0, 1))
    hall.visits(48 + between(9, 9.5, 80), 48 + 36)
    found = []
    for hour in (17, 24 + 3, 24 + 7, 24 + 17, 48 + 3, 48 + 17, 72 + 3):
        count, state = hall.until(hour), hall.site.occupancy("hall")
        found.append((int(hall.inside), state.entries - state.exits, count))
    truth, plain, ours = zip(*found, strict=True)
    assert truth == (30, 0, 0, 30, 0, 110, 80)
    assert plain == (35, 6, 6, 41, 12, 127, 98)
    assert ours == (35, 6, 0, 35, 0, 115, 86)


def test_a_day_with_unusually_many_missed_exits_is_put_right_by_the_next_night():
    hall = Days(faces=False)
    for day, missed in enumerate([(0.03, 0.03)] * 5 + [(0, 0.08)] + [(0.03, 0.03)] * 2):
        hall.ordinary_day(day, missed)
    assert hall.until(7 * 24 + 7) == hall.until(8 * 24 + 7) == 0
