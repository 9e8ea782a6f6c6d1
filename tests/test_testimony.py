"""Testimony and odds, against exact fractions and the primer's own numbers."""

import math
from fractions import Fraction

import numpy as np
import pytest

import geopool
from geopool import InputError, odds


def exactly(prior, unreliable, tosses, reports):
    """p_claim, p_doubt and p_unreliable over the four theories of the primer's section 3."""
    p, u, told = Fraction(prior), Fraction(unreliable), Fraction(9, 10) ** reports
    true, lucky = p * (1 - u) * told, (1 - p) * (1 - u) / 2 ** (tosses * reports)
    whole = true + lucky + u * told
    parts = true + p * u * told, lucky + (1 - p) * u * told, u * told
    return [float(part / whole) for part in parts]


def test_a_trusted_witness_leaves_the_primers_doubt():
    ds = geopool.sweep(model="testimony", unreliable=0)
    assert ds.p_doubt.item() == pytest.approx(8.765e-19, rel=1e-4, abs=0)
    assert ds.p_claim.dtype == np.float64
    assert "run" not in ds.dims


def test_repeating_the_report_does_not_rescue_the_claim():
    ds = geopool.sweep(model="testimony", reports=[1, 2, 1000, 10**12])
    np.testing.assert_allclose(ds.p_unreliable / ds.p_claim, 1e6, rtol=1e-5)
    np.testing.assert_allclose(ds.log_odds_unreliable, math.log(1e6), rtol=1e-6)


def test_every_result_keeps_its_digits():
    grid = {
        "prior": [0, 1e-200, 1e-12, 0.3, 1],
        "unreliable": [0, 1e-100, 1e-6, 0.5, 1],
        "tosses": [0, 3, 100],
        "reports": [0, 1, 5],
    }
    table = geopool.sweep(model="testimony", **grid).to_dataframe(list(grid))
    expected = [exactly(p, u, int(t), int(r)) for p, u, t, r in table.index]
    np.testing.assert_allclose(table[["p_claim", "p_doubt", "p_unreliable"]], expected, rtol=1e-12)


def test_log_odds_outlast_the_range_of_a_float():
    ds = geopool.sweep(model="testimony", unreliable=0, tosses=10**6)
    assert ds.log_odds.item() == pytest.approx(math.log(0.9e-12) + 1e6 * math.log(2), rel=1e-14)


def test_likelihoods_are_keys_and_an_impossible_report_has_no_posterior():
    keys = {"prior": 0.2, "unreliable": 0.5, "if_true": [0.8, 0], "if_false": [0.1, 0]}
    ds = geopool.sweep(model="testimony", **keys, if_unreliable=0)
    np.testing.assert_allclose(ds.p_claim, [[2 / 3, 1], [0, np.nan]])


def test_theories_of_your_own(tmp_path):
    path = tmp_path / "theories.csv"
    path.write_text("theory,prior,likelihood,claim\nesp,1,0.9,1\ntrick,9,0.5,1\nluck,90,1%,0\n")
    ds = geopool.sweep(model="testimony", theories=path, unreliable=0.1, reports=2)
    joint = np.array([1, 9, 90]) * (0.9 * np.array([0.9, 0.5, 0.01]) ** 2 + 0.1 * 0.9**2)
    np.testing.assert_allclose(ds.posterior, joint / joint.sum())
    assert ds.p_doubt.item() == pytest.approx(ds.posterior.sel(theory="luck").item())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"prior": 1.5}, "prior must be a number at least 0 and at most 1"),
        ({"if_false": 0.1, "tosses": 5}, "tosses has no effect"),
        ({"prior": 1e-60, "precision": "float32"}, "use precision=float64"),
        ({"theories": {"prior": [1, -1], "likelihood": [1, 1]}}, "row 2.*at least 0"),
        ({"theories": {"prior": [1], "likelihood": [1]}}, "one where not"),
    ],
)
def test_bad_input_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        geopool.sweep(model="testimony", **keys)


def test_posterior_odds_agree_with_the_model():
    ds = geopool.sweep(model="testimony", unreliable=0, reports=[0, 1, 3])
    found = odds.posterior_odds(1e-12, 0.9, 2.0**-100, times=[0, 1, 3])
    np.testing.assert_allclose(found, ds.p_claim / ds.p_doubt, rtol=1e-12)


def test_the_primers_bet_is_worth_nine_cents_and_a_fair_one_nothing():
    assert odds.expected_value(0.99, win=1, lose=90) == pytest.approx(0.09)
    assert odds.expected_value(odds.break_even(3, 7), 3, 7) == pytest.approx(0)
    with pytest.raises(InputError, match="chance must be"):
        odds.expected_value(99, 1, 90)
