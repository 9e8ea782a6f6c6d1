"""Differences between two settings."""

import numpy as np
import pytest
from made_up import result, saved, valley
from scipy import stats

from geopool import InputError, compare
from geopool.cli.main import main

ONE, OTHER = {"c": 0}, {"c": 1}


def two(first, second, **options):
    return result({"c": [0, 1]}, brier=[first, second], **options)


def test_without_skew_the_interval_is_students():
    half = np.random.default_rng(0).normal(size=(2, 8))
    first, second = np.hstack([half, -half]) + np.array([[1], [0]])
    found = compare(two(first, second), ONE, OTHER, level=0.9)
    expected = stats.ttest_rel(first, second).confidence_interval(0.9)
    assert (found.low.item(), found.high.item()) == pytest.approx(expected)


def test_without_runs_the_interval_is_welchs():
    first, second = np.random.default_rng(0).normal(size=(2, 12)) * [[1], [3]]
    found = compare(two(first, second, keep_runs=False), ONE, OTHER)
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert (found.low.item(), found.high.item()) == pytest.approx(expected)
    assert found.attrs["method"] == "unpaired"


def test_the_runs_needed_settle_it_four_times_in_five():
    half = np.random.default_rng(0).normal(size=10)
    noise = np.hstack([half, -half])
    found = compare(two(0.3 + noise / noise.std(ddof=1), 0 * noise), ONE, OTHER)
    runs = found.runs_needed.item()
    power = stats.nct.sf(stats.t.ppf(0.975, runs - 1), runs - 1, 0.3 * runs**0.5)
    assert not found.settled and 0.8 <= power < 0.81


def test_runs_in_which_a_cell_is_blank_count_towards_the_other():
    first, second = np.random.default_rng(0).normal(size=(2, 20))
    first[:12], second[12:] = np.nan, np.nan
    ds = two(first, second)
    assert np.isnan(compare(ds, ONE, OTHER).difference)
    found = compare(ds.assign(brier_runs=ds.brier.count("run")), ONE, OTHER)
    # With no run in common, the two means are independent.
    welch = stats.ttest_ind(first[12:], second[:12], equal_var=False)
    assert found.difference.item() == pytest.approx(np.nanmean(first) - np.nanmean(second))
    assert (found.difference / found.sem).item() == pytest.approx(welch.statistic)


def test_cells_that_are_the_same_are_equal_and_one_odd_run_leaves_doubt():
    runs = np.random.default_rng(0).normal(10, 5, size=50)
    same = compare(two(runs, runs * (1 + 1e-13)), ONE, OTHER)
    assert same.sem == 0 and same.runs_differing == 0 and not same.settled
    near = compare(two(runs, runs + 0.01 * (np.arange(50) == 0)), ONE, OTHER)
    expected = stats.t.ppf(0.975, 49) * runs.std(ddof=1) / 50
    assert (near.high - near.difference).item() == pytest.approx(expected, rel=1e-3)


def test_open_dimensions_share_the_level():
    found = compare(valley(), {"bias": 0.1, "c": 0}, OTHER)
    np.testing.assert_allclose(found.difference, np.full(9, 40 * (0.2**2 - 0.8**2)))
    alone = compare(valley(), ONE, OTHER, bias=0.1, epsilon=1, level=1 - 0.05 / 9)
    assert alone.low.item() == pytest.approx(found.low.sel(epsilon=1).item())


@pytest.mark.parametrize(
    ("ds", "words"),
    [
        (two([5, 6, 7.1], [1, 2, 3]), "c=1 is better"),
        (two([5, 6, 7.1], [1, 2, 3], better="high"), "c=0 is better"),
        (two([5, 6, 7.1], [1, 2, 3], better=None), "c=0 is higher"),
        (two([1, 2, 3], [1, 2, 3]), "equal in every run"),
        (two([1, 2, 3, 4], [1, 2, 3, 9]), "only 1 of the runs differ"),
        (two([1, 2, 3], [2, 3, 1], keep_runs=False), "unpaired, since the runs were not kept"),
        (two([1], [2]), "one run, which gives no interval"),
        (two([1, np.inf], [2, 3]), "c=1 is better"),
        (two(1, 2), "c=0 is better"),
    ],
)
def test_the_verdict(tmp_path, capsys, ds, words):
    assert main(["compare", saved(ds, tmp_path / "r.nc"), "c=0", "vs", "c=1"]) == 0
    assert words in capsys.readouterr().out


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (ONE, {"c": "0.0"}, "the same: brier varies with bias, c, epsilon"),
        (ONE, {"epsilon": 1}, "only the second setting gives epsilon"),
        ({"c": [0, 1]}, OTHER, "one value of c"),
        (ONE, {"c": 7}, "c=7 is not in the result"),
    ],
)
def test_bad_settings(first, second, message):
    with pytest.raises(InputError, match=message):
        compare(valley(), first, second)


def test_the_command_needs_two_settings(capsys):
    assert main(["compare", "r.nc", "c=0"]) == 2
    assert "put vs between two settings" in capsys.readouterr().err


def test_cells_that_have_not_yet_differed_have_an_interval():
    runs = np.arange(50.0)
    found = compare(two(runs, runs), {"c": 0}, {"c": 1})
    assert found.difference == 0 and found.runs_differing == 0
    assert found.high == pytest.approx(stats.t.ppf(0.975, 49) * runs.std(ddof=1) / 50)
