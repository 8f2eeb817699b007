"""The count over simulated days. The faces are drawn, so these check logic and give no accuracy figure."""

import numpy as np
import pytest

from doortally.evaluation.site import evaluate
from doortally.simulation.day import Plan, drawn_people, simulate
from support.hall import PACK

PEOPLE = drawn_people(PACK.bayes, PACK.fingerprint, 300, np.random.default_rng(0))
SHORT = {"visits": 300, "hours": 3, "median_dwell": 600}


def report(**plan):
    return evaluate([simulate(Plan(**SHORT | plan), PEOPLE, seed=0)], PACK)[0]


@pytest.mark.parametrize(
    "plan", [{}, {"hidden": 1.0}, {"hidden": 0.3}, {"doors": 3}, {"dwell_spread": 1.2}, {"staff": 15}]
)
def test_where_nothing_is_missed_the_count_is_left_alone(plan):
    assert report(**plan).doortally.count_error < 0.5


@pytest.mark.parametrize(
    "plan",
    [
        {"missed_in": 0.15},
        # For the first two hours, these missed exits look exactly like staff, who must stay in the count.
        {"missed_in": 0.05, "missed_out": 0.15, "visits": 900, "hours": 9},
        {"doubled": 0.15},
    ],
)
def test_the_count_corrects_what_a_counter_keeps(plan):
    figures = report(**plan)
    assert figures.doortally.count_error < figures.counter.count_error / 2
    assert figures.doortally.wrong_matches < figures.best_match.wrong_matches / 2


def test_missed_exits_stop_piling_up_once_visits_have_expired():
    plan = Plan(visits=600, hours=48, missed_out=0.15)
    figures = evaluate([simulate(plan, PEOPLE, seed=0)], PACK)[0]
    assert figures.doortally.count_error < figures.counter.count_error / 2


def test_a_day_shows_no_photo_twice_while_there_are_others():
    day = simulate(Plan(**SHORT), PEOPLE, seed=1)
    assert len({id(passage.template) for passage in day.passages}) == len(day.passages) == 600
    assert np.median(day.left - day.entered) == pytest.approx(600, rel=0.15)
