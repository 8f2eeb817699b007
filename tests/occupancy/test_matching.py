"""Who left: joint assignment, strangers, re-entries, duplicates and settling."""

import numpy as np
import pytest

from doortally.face.template import Template
from doortally.occupancy import area
from doortally.occupancy.matching.gallery import Gallery, Sighting
from doortally_kernels.matching import logistic_line
from support.hall import PACK, START, Hall, kinds


def fill(hall, people):
    return {person: hall.enter(person)[-1].visit for person in people}


def blend(a, b, share):
    return Template((1 - share) * a.vector + share * b.vector, 1.0, a.pack)


def test_the_gallery_scores_as_the_pack_does():
    hall, gallery = Hall(), Gallery(PACK.bayes)
    faces = [hall.face(person, shots=1 + person % 4) for person in range(50)]
    for face in [*faces, None]:
        gallery.open(Sighting("id", "front", 0, 0.0, face))
    probe = hall.face(3, shots=2.5)
    expected = PACK.bayes.scores(
        probe.vector[None], [2.5], np.array([face.vector for face in faces]), [face.shots for face in faces]
    )[0]
    np.testing.assert_allclose(gallery.scores(probe, gallery.slots()), [*expected, np.nan], atol=0.01)


def test_an_exit_is_published_at_once_and_settles_soon():
    hall = Hall()
    visits = fill(hall, range(5))
    (exited,) = hall.leave(2, at=100)
    assert (exited.visit, exited.dwell_s, exited.count, exited.final) == (visits[2], 85, 4, False)
    assert exited.entered_at.timestamp() == START + 15
    (revised,) = hall.wait(60, step=1)
    assert (revised.revises, revised.visit, revised.final, revised.delta) == (exited.id, visits[2], True, 0)
    assert len(hall.templates()) == 4
    assert [visit.visit for visit in hall.site.visits("hall", 3)] == [visits[4], visits[3], visits[1]]


def test_a_later_exit_undoes_a_wrong_match():
    hall = Hall()
    visits = fill(hall, range(6))
    (first,) = hall.leave(blend(hall.face(0), hall.face(1), 0.6))
    assert first.visit == visits[1]
    second, revised = hall.leave(1)
    assert (second.visit, revised.revises, revised.visit) == (visits[1], first.id, visits[0])
    assert hall.count() == 4


def test_people_who_come_twice_do_not_blunt_the_calibration():
    rng, edges = np.random.default_rng(0), np.linspace(-6, 10, 129)

    def histogram(mean, count):
        return np.histogram(rng.normal(mean, 1, count), edges)[0].astype(float)

    # Two unit Gaussians 4 apart have a log-likelihood ratio of 4 x - 8.
    different = histogram(0, 200_000) + histogram(4, 1000)
    slope, offset, repeats = logistic_line(edges[1:] - 1 / 16, different, histogram(4, 2000), 0, 3.2)
    assert (slope, offset) == pytest.approx((4, -8), rel=0.1)
    assert repeats == pytest.approx(0.005, rel=0.2)


def test_a_stranger_takes_nobodys_visit():
    hall = Hall()
    visits = fill(hall, range(10))
    (stranger,) = hall.leave(99)
    assert (stranger.visit, stranger.entered_at, stranger.dwell_s) == (None, None, None)
    exits = {person: hall.leave(person)[0].id for person in range(10)}
    hall.flush()
    assert hall.matches()[stranger.id].visit is None
    assert {person: hall.matches()[id_].visit for person, id_ in exits.items()} == visits
    assert (hall.count(), hall.templates()) == (0, [])


def test_exits_with_no_entries_leave_later_entries_alone():
    hall = Hall()
    for person in range(30):
        assert kinds(hall.leave(person)) == [("exited", 0)]
    hall.wait(60, step=1)
    for person in range(24):
        hall.enter(person)
        hall.wait(1)
    hall.flush()
    assert hall.count() == 24
    assert all(match.visit is None and match.final for match in hall.matches().values())


def test_an_exit_never_precedes_its_entry_but_may_arrive_first():
    hall = Hall()
    (early,) = hall.leave(1, at=10)
    (exited,) = hall.leave(2, at=500)
    hall.enter(1, at=20)
    (entered,) = hall.enter(2, at=30)
    hall.wait(60, step=1)
    assert hall.matches()[early.id].visit is None
    assert (hall.matches()[exited.id].visit, hall.matches()[exited.id].dwell_s) == (entered.visit, 470)
    assert hall.count() == 1


def test_uncertain_times_may_be_in_the_wrong_order():
    hall = Hall()
    (entered,) = hall.enter(1, at=50, time_uncertain=True)
    (exited,) = hall.leave(1, at=20)
    assert (exited.visit, exited.dwell_s) == (entered.visit, 0)
    assert entered.time_uncertain
    assert exited.time_uncertain


@pytest.mark.parametrize("order", [("in", "out"), ("out", "in")])
def test_the_same_footage_as_entry_and_exit_leaves_nobody_inside(order):
    hall = Hall()
    for person in range(24):
        face = hall.face(person)
        for direction in order:
            hall.passage(direction, face, at=person)
        hall.wait(0.9)
    hall.flush()
    assert hall.count() == 0
    assert [match.dwell_s for match in hall.matches().values()] == [0] * 24


def test_a_re_entry_ends_the_old_visit_and_does_not_raise_the_count():
    hall = Hall()
    visits = fill(hall, range(10))
    expired, entered = hall.enter(3)
    assert (expired.visit, expired.reason, expired.delta) == (visits[3], "missed_exit", -1)
    assert (entered.count, len(hall.templates())) == (10, 10)
    assert hall.leave(3)[0].visit == entered.visit


def test_coming_back_after_a_seen_exit_is_an_ordinary_entry():
    hall = Hall()
    visits = fill(hall, range(10))
    (exited,) = hall.leave(3)
    (entered,) = hall.enter(3)
    assert hall.leave(3)[0].visit == entered.visit
    hall.flush()
    assert (hall.matches()[exited.id].visit, hall.count()) == (visits[3], 9)


def test_people_who_all_look_alike_at_this_door_are_neither_merged_nor_confused():
    hall = Hall()
    light = hall.face(500).vector

    def at_the_door(person):
        return Template(0.7 * hall.face(person).vector + 0.9 * light, 1.0, PACK.fingerprint)

    a, b = at_the_door(0), at_the_door(1)
    assert PACK.bayes.paired(a.vector[None], b.vector[None])[0] > 0
    visits = [hall.enter(at_the_door(person), at=person)[-1].visit for person in range(24)]
    assert kinds(hall.events) == [("entered", 1)] * 24
    (stranger,) = hall.leave(at_the_door(99))
    exits = [hall.leave(at_the_door(person))[0].id for person in range(20)]
    hall.flush()
    assert [hall.matches()[id_].visit for id_ in [stranger.id, *exits]] == [None, *visits[:20]]


def test_passages_with_no_template_count_and_match_by_time():
    hall = Hall()
    visits = []
    for index in range(30):
        visits.append(hall.enter(None, at=100 * index)[-1].visit)
        hall.wait(59, step=10)
        hall.leave(None)
    hall.flush()
    assert [match.visit for match in hall.matches().values()] == visits
    assert hall.count() == 0


def test_a_hidden_face_is_matched_by_elimination():
    hall = Hall()
    visits = fill(hall, range(8))
    (hidden,) = hall.leave(None)
    assert hidden.delta == -1
    assert hidden.confidence < 0.5
    for person in range(7):
        hall.leave(person)
    hall.flush()
    assert (hall.matches()[hidden.id].visit, hall.count()) == (visits[7], 0)


def test_an_exit_too_many_is_not_held_against_later_visitors():
    hall = Hall()
    for direction in ["in"] * 3 + ["out"] * 4 + ["in"] * 10 + ["out"]:
        hall.passage(direction, None)
    hall.wait(5 * 3600, step=900)
    assert hall.count() == 9


def test_a_doubtful_match_settles_when_the_window_ends():
    hall = Hall()
    fill(hall, range(8))
    (exited,) = hall.leave(None)
    hall.wait(area.WINDOW - 60, step=600)
    assert not hall.matches()[exited.id].final
    hall.wait(360)
    assert hall.matches()[exited.id].final


def test_a_broken_track_counts_once_but_twins_side_by_side_count_twice():
    hall = Hall()
    fill(hall, range(10))
    hall.enter(20, at=100, since=START + 97)
    assert hall.enter(20, at=101, since=START + 100.2) == []
    hall.enter(21, at=200, since=START + 197)
    assert kinds(hall.enter(21, at=200.5, since=START + 197.5)) == [("entered", 1)]
    hall.flush()
    assert hall.count() == 13


def test_a_gallery_larger_than_the_limits_still_adds_up(monkeypatch):
    monkeypatch.setattr(area, "MAX_PENDING", 50)
    hall = Hall()
    visits = fill(hall, range(400))
    exits = {}
    for person in range(400):
        events = hall.leave(person if person % 4 else None)
        exits[person] = next(event.id for event in events if event.event_type == "exited")
        hall.wait(1)
        assert abs(hall.count() - (399 - person)) <= 2
    hall.flush()
    right = [hall.matches()[id_].visit == visits[person] for person, id_ in exits.items() if person % 4]
    assert np.mean(right) > 0.7
    assert hall.count() <= 2
