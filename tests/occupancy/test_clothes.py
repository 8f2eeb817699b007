"""What clothes add to matching, and what they must never do."""

import numpy as np
import pytest

from doortally.body.vectors import DIMENSIONS, GREY_MODEL
from doortally.face.features import unit
from doortally.face.template import Template
from doortally.lab.evaluation.site import SimulatedSite, evaluate
from doortally.lab.simulation.day import Plan, simulate
from support import market
from support.hall import PACK, Hall, kinds
from support.site import PACK as OTHER_PACK
from support.site import outfit
from support.site_kinds import drawn_people


def final_matches(hall):
    hall.flush()
    visits = [event.visit for event in hall.events if event.event_type == "entered"]
    return [match.visit and visits.index(match.visit) for match in hall.matches().values()]


@pytest.fixture(scope="module")
def outfits(data):
    return market.described(*market.held_out(data, 0, 3))


@pytest.mark.parametrize(("inside", "days", "needed"), [(25, 8, 0.9), (100, 5, 0.75)])
def test_unseen_people_are_matched_by_clothes_alone(outfits, inside, days, needed):
    crowds = [market.dressed(market.faceless(s, visits=inside, crowd=True), outfits, s) for s in range(days)]
    figures = evaluate(crowds, PACK)[0].doortally
    assert figures.right >= needed
    assert figures.sure_and_right >= 0.9


def test_real_views_of_one_uniform_change_no_match(outfits):
    rng = np.random.default_rng(0)
    day = simulate(Plan(visits=100, hours=2), drawn_people(OTHER_PACK.bayes, "made-up", 100, rng), 0)
    uniform = market.dressed(day, [max(outfits, key=len)], 0)
    plain, dressed = (SimulatedSite(OTHER_PACK)(each, last=True).matches for each in (day, uniform))
    assert dressed == plain


def test_backs_going_out_are_matched_to_faces_that_came_in():
    hall, order = Hall(), [3, 0, 7, 5, 1, 2, 6, 4]
    for person in range(8):
        hall.enter(person, camera="front", clothes=outfit(person))
    for person in order:
        hall.leave(None, camera="front", clothes=outfit(person, 1))
    assert final_matches(hall) == order
    assert all(match.dwell_s > 0 and match.confidence > 0.9 for match in hall.matches().values())


def test_grey_vectors_are_compared_only_with_each_other():
    """The colour entrant's numbers are the very ones that leave, which between two models means nothing."""
    hall, leaving = Hall(), outfit(0, 1)
    hall.enter(None, clothes=leaving)
    for person in range(4):
        hall.enter(None, clothes=Template(outfit(person).vector, 4, GREY_MODEL))
    hall.leave(None, clothes=Template(leaving.vector, 4, GREY_MODEL))
    assert final_matches(hall) == [1]


def test_clear_faces_outweigh_coats_that_were_swapped_or_taken_off():
    hall = Hall()
    for person in range(8):
        hall.enter(person, clothes=outfit(person))
    for person, coat in enumerate([1, 0, 99, 3, 4, 5, 6, 7]):
        hall.leave(person, clothes=outfit(coat))
    assert final_matches(hall) == list(range(8))


def test_one_outfit_never_makes_two_people_one():
    hall = Hall()
    for person in range(20):
        hall.enter(None, clothes=outfit(person))
    # Right behind each other, and then much later.
    events = [e for at in (200, 200.5, 201, 4000) for e in hall.enter(None, at, clothes=outfit(3))]
    assert kinds(events) == [("entered", 1)] * 4


@pytest.mark.parametrize(("missed", "changed"), [(0, 0.3), (0.1, 0)])
def test_clothes_alone_never_change_the_count(missed, changed):
    wardrobe = [[outfit(person, view) for view in (0, 1)] for person in range(300)]
    bare, clothed = SimulatedSite(PACK), SimulatedSite(PACK)
    times = np.arange(0, 12 * 3600, 60.0)
    for seed in range(2):
        day = market.faceless(seed, visits=150, missed_in=missed, missed_out=missed)
        dressed = market.dressed(day, wardrobe, seed, changed=changed)
        assert np.array_equal(bare(day, last=False).counts(times), clothed(dressed, last=False).counts(times))


@pytest.mark.parametrize("uniform", [False, True])
def test_a_guess_has_no_dwell(uniform):
    hall = Hall()
    for view, move in enumerate([hall.enter] * 6 + [hall.leave] * 6):
        move(None, clothes=outfit(0, view) if uniform else None)
    assert sorted(final_matches(hall)) == list(range(6))
    assert {match.dwell_s for match in hall.matches().values()} == {None}
    assert hall.count() == 0


def test_someone_who_was_alone_has_a_dwell_with_no_vector():
    hall = Hall()
    for visit in range(5):
        hall.enter(None, 2000 * visit + 10)
        hall.leave(None, 2000 * visit + 310)
    hall.flush()
    assert [match.dwell_s for match in hall.matches().values()] == [300] * 5


def test_clothes_outlast_a_restart_and_a_change_of_pack_but_not_their_visit():
    hall = Hall()
    for person in range(5):
        hall.enter(person, clothes=outfit(person))
    hall.restart()
    assert len(hall.templates()) == 10
    hall.restart(OTHER_PACK)
    assert len(hall.templates()) == 5
    for person in (4, 2, 0, 1, 3):
        hall.leave(None, clothes=outfit(person, 1))
    assert final_matches(hall) == [4, 2, 0, 1, 3]
    assert hall.templates() == []


def test_a_stored_vector_of_another_model_is_not_kept():
    hall, old = Hall(), Template(unit(np.ones(DIMENSIONS, np.float32)), 1, "clothes0")
    hall.enter(None, clothes=outfit(1))
    hall.store[hall.templates()[0]] = old.to_bytes()
    hall.restart()
    assert (hall.templates(), hall.count()) == ([], 1)


def test_a_second_camera_adds_the_face_to_the_clothes_that_the_first_saw():
    hall = Hall()
    for person in range(12):
        hall.enter(None, 60 * person + 10, camera="above", clothes=outfit(person))
        hall.enter(person, 60 * person + 10.3, camera="ahead")
    assert (hall.count(), len(hall.templates())) == (12, 24)
