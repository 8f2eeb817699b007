"""Rooms inside a building."""

from datetime import time

import pytest

from doortally.config.services import AreaConfig, CoordinatorConfig
from doortally.config.yamlfile import parse_yaml
from doortally.errors import UsageError
from doortally.occupancy.inputs import Door, SiteSettings
from support.hall import Hall, kinds

LIBRARY = """
areas: {hall: {capacity: 120}, study: {within: hall}, booth: {within: study}, cafe: {within: hall}}
doors:
  front: {to: hall}
  study: {from: hall, to: study}
  booth: {from: study, to: booth}
  hatch: {from: study, to: cafe}
  fire: {from: outside, to: study}
"""


def settings(text, tmp_path):
    return SiteSettings.of(parse_yaml(text.encode(), CoordinatorConfig, tmp_path / "site.yaml"))


@pytest.fixture
def library(tmp_path):
    return Hall(settings(LIBRARY, tmp_path))


def counts(site):
    return [site.count(area) for area in ("hall", "study", "booth", "cafe")]


def test_people_in_a_room_stay_in_the_buildings_count_and_visits(library):
    visits = [library.enter(person)[0].visit for person in range(24)]
    for person in range(24):
        assert [event.area for event in library.enter(person, door="study")] == ["study"]
    library.wait(600, step=60)
    assert (counts(library), len(library.site.visits("hall"))) == ([24, 24, 0, 0], 24)
    for person in range(24):
        library.leave(person, door="study")
    assert [library.leave(person)[0].visit for person in range(24)] == visits
    assert (counts(library), library.site.occupancy("hall").entries) == ([0, 0, 0, 0], 24)


def test_a_door_changes_just_the_areas_whose_border_it_is_on(library):
    library.enter(1, door="fire")
    assert counts(library) == [1, 1, 0, 0]
    library.enter(1, door="booth")
    assert counts(library) == [1, 1, 1, 0]
    library.leave(1, door="booth"), library.enter(1, door="hatch")
    assert counts(library) == [1, 0, 0, 1]
    library.leave(1, door="hatch"), library.leave(1, door="fire")
    assert counts(library) == [0, 0, 0, 0]


def test_a_reset_of_the_building_empties_its_rooms_but_not_the_reverse(library):
    library.enter(1, door="fire"), library.enter(2, door="fire"), library.enter(2, door="booth")
    library.command("reset", area="booth")
    assert counts(library) == [2, 2, 0, 0]
    library.command("reset")
    assert (counts(library), library.templates()) == ([0, 0, 0, 0], [])


def test_the_buildings_daily_reset_empties_its_rooms():
    areas = {"hall": AreaConfig(daily_reset=time(9)), "study": AreaConfig(within="hall")}
    library = Hall(SiteSettings(areas))
    library.enter(1, area="study")
    library.wait(7200, step=600)
    assert (library.count("hall"), library.count("study")) == (0, 0)


@pytest.mark.parametrize("restart", [False, True])
def test_a_second_cameras_template_reaches_both_sides_of_an_inner_door(restart):
    site = Hall(SiteSettings({}, {"lab": Door("hall", "lab")}))
    visits = [site.enter(person)[0].visit for person in range(8)]
    exited, entered = site.enter(None, at=100, door="lab", camera="a")
    if restart:
        site.restart()
    assert kinds(site.enter(5, at=100.3, door="lab", camera="b")) == []
    site.wait(120, step=10)
    match = site.matches()[exited.id]
    assert (match.visit, match.final) == (visits[5], True)
    assert [(visit.visit, visit.has_template) for visit in site.site.visits("lab")] == [(entered.visit, True)]


@pytest.mark.parametrize(
    ("areas", "message"),
    [
        ("{hall: {}, study: {within: hal}}", "study.within: there is no area 'hal'; did you mean 'hall'"),
        ("{hall: {within: hall}}", "hall.within: puts the area inside itself"),
        ("{a: {within: b}, b: {within: c}, c: {within: b}}", "a.within: leads round in a circle"),
    ],
)
def test_an_impossible_nesting_is_named(tmp_path, areas, message):
    with pytest.raises(UsageError, match=message):
        settings(f"areas: {areas}", tmp_path)


def test_a_correction_of_a_room_or_its_building_keeps_the_room_the_smaller(library):
    library.command("set_count", 20, "booth")
    library.restart(), library.wait(600, step=60)
    assert counts(library) == [20, 20, 20, 0]
    library.command("set_count", 5)
    library.enter(1), library.wait(600, step=60)
    assert counts(library) == [6, 5, 5, 0]
    study = library.site.occupancy("study")
    assert (study.low, study.high) == (0, 5)


def test_a_room_waits_for_the_backlog_of_its_buildings_door(library):
    for person in range(3):
        library.enter(person, at=100 + 10 * person, door="study")
    assert (counts(library), library.site.occupancy("study").high) == ([0, 0, 0, 0], 3)
    for person in range(3):
        library.enter(person, at=10 * person + 1)
    library.wait(600, step=60)
    assert counts(library) == [3, 3, 0, 0]
