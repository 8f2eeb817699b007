"""The count over simulated days. The faces are drawn, so these check logic and give no accuracy figure."""

import numpy as np
import pytest

from doortally.lab.evaluation.site import evaluate
from doortally.lab.simulation.day import Plan, simulate
from doortally.occupancy.matching.dwell import BINS, dwell_bins, fit_dwell
from support.days import count_days
from support.hall import PACK
from support.site_kinds import SITES, drawn_people, simulate_site

PEOPLE = drawn_people(PACK.bayes, PACK.fingerprint, 300, np.random.default_rng(0))
SHORT = {"visits": 300, "hours": 3, "median_dwell": 600}


def report(seed=0, **plan):
    return evaluate([simulate(Plan(**SHORT | plan), PEOPLE, seed=seed)], PACK)[0]


@pytest.mark.parametrize(
    "plan", [{}, {"hidden": 1.0}, {"hidden": 0.3}, {"doors": 3}, {"dwell_spread": 1.2}, {"staff": 15}]
)
def test_where_nothing_is_missed_the_count_is_left_alone(plan):
    assert report(**plan).doortally.count_error < 0.5


@pytest.mark.parametrize("seed", range(5))
def test_a_passage_that_is_reported_twice_counts_once(seed):
    figures = report(seed, doubled=0.15)
    assert figures.doortally.count_error < figures.counter.count_error / 2
    assert figures.doortally.wrong_matches < figures.best_match.wrong_matches / 2


@pytest.mark.parametrize(
    ("name", "missed"),
    [
        ("office", (0.05, 0.05)),
        ("cinema", (0, 0.05)),
        ("hotel", (0, 0)),
        ("hostel", (0.05, 0)),
        ("never empty", (0, 0.05)),
    ],
)
def test_the_count_is_never_worse_than_a_plain_counters_and_its_range_holds(name, missed):
    run = simulate_site(SITES[name], 4, missed, [], seed=0)
    counts = count_days(run, PACK, daily_reset=SITES[name].empties, tick=1800)
    assert counts.never_worse
    assert counts.while_open().in_range >= 0.85
    assert missed != (0, 0) or counts.errors[0] == 0


@pytest.mark.parametrize("seed", range(5))
def test_dwell_is_fitted_between_the_steps_of_the_grid(seed):
    rng = np.random.default_rng(seed)
    median, spread = np.exp(rng.uniform(4, 8.5)), rng.uniform(0.3, 1)
    ended = np.bincount(dwell_bins(rng.lognormal(np.log(median), spread, 20_000)), minlength=BINS)
    dwell, _ = fit_dwell(ended.astype(float), np.zeros(BINS), 0.0)
    assert np.abs(np.cumsum(dwell) - np.cumsum(ended) / ended.sum()).max() < 0.025


def test_a_day_shows_no_photo_twice_while_there_are_others():
    day = simulate(Plan(**SHORT), PEOPLE, seed=1)
    assert len({id(passage.template) for passage in day.passages}) == len(day.passages) == 600
    assert np.median(day.left - day.entered) == pytest.approx(600, rel=0.15)
