"""By simulation: intervals and ties hold as often as they say."""

import itertools

import numpy as np
import pytest
from made_up import result
from scipy import stats

import geopool
from geopool.analysis import intervals

TRIALS = 4000
SLACK = 3 * (0.95 * 0.05 / TRIALS) ** 0.5
"""Three standard errors of a share near 95%."""


def held(differences, truth):
    """The share of rows whose paired 95% interval holds the truth."""
    margin = intervals.margin(intervals.paired(differences), 0.025)
    return np.mean(abs(differences.mean(axis=-1) - truth) <= margin)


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


def test_both_hold_for_five_agents():
    long = geopool.sweep(agents=5, bias=0.3, c=[0, 0.5, 1], epsilon=[0.5, 2], runs=1500)
    every = long.brier.values.reshape(6, -1).astype(float)
    drawn = every[:, np.random.default_rng(0).integers(1500, size=(TRIALS, 50))]
    shares = [
        held(drawn[a] - drawn[b], np.mean(every[a] - every[b]))
        for a, b in itertools.combinations(range(6), 2)
    ]
    assert min(shares) > 0.93 and 0.95 - SLACK < np.mean(shares) < 0.97

    small = result({"c": np.arange(6), "bias": np.arange(TRIALS)}, brier=drawn)
    found = geopool.best_cells(small).isel(c=every.mean(axis=1).argmin())
    assert found.tied.mean() > 0.95 and found.best.mean() < 0.9
