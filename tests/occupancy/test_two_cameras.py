"""Two cameras that count the same way through one door."""

import random

import pytest

from doortally.config.services import AreaConfig
from doortally.occupancy.inputs import SiteSettings
from support.hall import START, Hall
from support.site import outfit


def door(views, **settings):
    return Hall(SiteSettings({"hall": AreaConfig()}, views={"front": views} if views else {}, **settings))


@pytest.mark.parametrize("direction", ["in", "out"])
@pytest.mark.parametrize("faces", [True, False])
@pytest.mark.parametrize("backlog", [False, True])
@pytest.mark.parametrize(("views", "lag"), [(None, 0.4), ("same", 0.4), ("same", 6)])
def test_cameras_with_the_same_view_count_each_person_once(direction, faces, backlog, views, lag):
    hall = door(views)
    seen = [(1.5 * who + late, camera, who) for camera, late in (("a", 0), ("b", lag)) for who in range(20)]
    for at, camera, person in seen if backlog else sorted(seen):
        hall.passage(direction, person if faces or camera == "a" else None, at, camera=camera)
    assert len(hall.events) == 20


def test_different_faces_are_different_people_where_nobody_has_said_that_the_view_is_the_same():
    hall = door(None)
    for person in range(20):
        hall.enter(person, at=0.7 * person, camera="ab"[person % 2])
    assert hall.count() == 20


def test_a_second_camera_lends_its_template():
    hall = door("same")
    (entered,) = hall.enter(None, at=1, camera="a")
    assert hall.enter(7, at=1.3, camera="b") == []
    for person in range(5):
        hall.enter(person, camera="a")
    hall.restart()
    assert hall.leave(7)[0].visit == entered.visit


@pytest.mark.parametrize("views", [None, "same"])
def test_a_second_cameras_backlog_counts_nobody_again_after_a_restart(views):
    hall = door(views)
    for person in range(40):
        hall.enter(person, at=180 * person + 60, camera="a")
        if person < 10 and not views:
            hall.enter(person, at=hall.now, camera="b")
        hall.leave(person, at=hall.now + 120), hall.wait(50)
    hall.restart()
    for person in range(0 if views else 10, 40):
        assert hall.enter(person, at=180 * person + 60, camera="b") == []


@pytest.mark.parametrize(
    ("at_the_seam", "clothes", "placed"),
    [(0.5, "own", False), (0.1, "own", True), (0.1, None, True), (0, None, False), (0, "uniform", False)],
)
def test_side_by_side_only_people_at_the_seam_are_doubles(at_the_seam, clothes, placed):
    chance, at, seen = random.Random(5), 10, []
    for person in range(150):
        at += max(chance.expovariate(1 / 3), 0.3)
        places = (
            {"a": 0.97, "b": 0.03}
            if chance.random() < at_the_seam
            else {chance.choice("ab"): chance.random()}
        )
        seen += [(at + chance.gauss(0, 0.15), camera, person, along) for camera, along in places.items()]
    hall = door("side_by_side")
    for view, (at, camera, person, along) in enumerate(sorted(seen)):
        worn = clothes and outfit(person if clothes == "own" else 0, view)
        hall.enter(
            None, at, camera=camera, since=START + at - 2, clothes=worn, along=along if placed else None
        )
        if view == 60:
            hall.restart()
    assert hall.count() == pytest.approx(150, rel=0.03)


def test_which_camera_saw_whom_is_erased_with_the_logbook():
    hall = door("same", retention=86400)
    hall.enter(1, camera="a"), hall.enter(1, camera="b")
    assert [key for key in hall.store if key.startswith("views/")]
    hall.wait(2 * 86400, step=6 * 3600)
    assert not [key for key in hall.store if key.startswith(("views/", "passages/"))]
