"""By simulation: intervals and ties hold as often as they say."""

import itertools

import numpy as np
import pytest
from made_up import result
from scipy import stats

import geopool
from geopool import intervals

TRIALS = 4000
SLACK = 3 * (0.95 * 0.05 / TRIALS) ** 0.5
"""Three standard errors of a share near 95%."""


def held(first, truth, second=0.0):
    """The share of rows whose paired 95% interval holds the truth."""
    margin = intervals.margin(intervals.paired(first, second), 0.025)
    return np.mean(abs((first - second).mean(axis=-1) - truth) <= margin)


@pytest.mark.parametrize("runs", [10, 50])
def test_intervals_for_normal_scores(runs):
    differences = np.random.default_rng(0).normal(size=(TRIALS, runs))
    assert 0.95 - SLACK < held(differences, 0) < 0.97


def test_intervals_for_skewed_scores_hold_where_students_do_not():
    differences = np.random.default_rng(0).exponential(size=(TRIALS, 30))
    assert held(differences, 1) > 0.95 - SLACK
    assert np.mean(stats.ttest_1samp(differences, 1, axis=1).pvalue > 0.05) < 0.95 - SLACK


@pytest.mark.parametrize("keep_runs", [True, False])
def test_many_intervals_hold_together(keep_runs):
    rng = np.random.default_rng(0)
    whole = 0
    for _ in range(200):
        scores = rng.normal(size=(2, 30, 20))
        ds = result({"c": [0, 1], "epsilon": np.arange(30)}, keep_runs=keep_runs, brier=scores)
        found = geopool.compare(ds, {"c": 0}, {"c": 1}, level=0.8)
        whole += bool(((found.low < 0) & (found.high > 0)).all())
    assert 0.73 < whole / 200 < 0.95


@pytest.mark.parametrize("keep_runs", [True, False])
@pytest.mark.parametrize("rivals", [2, 40])
def test_the_best_cell_is_among_the_tied_when_all_are_as_good(keep_runs, rivals):
    # This is the hardest case: any cell is the truly best, and every rival can seem to beat it.
    scores = np.random.default_rng(0).normal(size=(TRIALS, rivals, 20))
    coords = {"bias": np.arange(TRIALS), "c": np.arange(rivals)}
    found = geopool.best_cells(result(coords, keep_runs=keep_runs, brier=scores)).sel(c=0)
    assert 0.95 - SLACK < found.tied.mean() < 0.99
    assert found.best.mean() == pytest.approx(1 / rivals, abs=0.03)


@pytest.mark.parametrize("runs", [50, 200])
def test_intervals_for_cells_that_part_in_rare_runs(runs):
    rng = np.random.default_rng(0)
    first, own, jitter = rng.normal(size=(3, TRIALS, runs))
    second = np.where(rng.random(first.shape) < 0.01, own + 0.5, first + 1e-3 * jitter)
    assert held(first, -0.005, second) > 0.9 > held(first - second, -0.005)


def test_intervals_for_scores_that_are_blank_in_some_runs():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(TRIALS, 50)) + 0.5 * rng.normal(size=(2, TRIALS, 50))
    first, second = np.where(rng.random(scores.shape) < 0.4, np.nan, scores)
    margin = intervals.margin(intervals.paired(first, second), 0.025)
    errors = np.nanmean(first, axis=1) - np.nanmean(second, axis=1)
    assert 0.95 - SLACK < np.mean(abs(errors) <= margin) < 0.975


def test_a_cell_of_the_true_front_is_among_the_tied():
    # It is best by a hair in speed, and far worse than each of its rivals in brier.
    brier, speed = np.random.default_rng(0).normal(size=(2, TRIALS, 10, 20))
    brier[:, 0] += 9
    ds = result({"bias": np.arange(TRIALS), "c": np.arange(10)}, brier=brier, speed=speed)
    found = geopool.pareto_front(ds, ["brier", "speed"]).sel(c=0)
    assert 0.95 - SLACK < found.tied.mean() < 0.99 and found.front.mean() < 0.15


@pytest.mark.usefixtures("unchecked")
@pytest.mark.thorough
def test_both_hold_for_five_agents():
    long = geopool.sweep(agents=5, bias=0.3, c=[0, 0.5, 1], epsilon=[0.5, 1, 2], runs=1500)
    every = long.brier.values.reshape(9, -1).astype(float)
    drawn = every[:, np.random.default_rng(0).integers(1500, size=(TRIALS, 50))]
    shares = [
        held(drawn[a], np.mean(every[a] - every[b]), drawn[b])
        for a, b in itertools.combinations(range(9), 2)
    ]
    assert min(shares) > 0.9 and 0.95 - SLACK < np.mean(shares) < 0.98

    small = result({"c": np.arange(9), "bias": np.arange(TRIALS)}, brier=drawn)
    found = geopool.best_cells(small).isel(c=every.mean(axis=1).argmin())
    assert found.tied.mean() > 0.95 and found.best.mean() < 0.9
