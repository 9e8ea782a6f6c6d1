"""Elections, against convolution, closed forms and each of the other methods."""

from functools import reduce

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad_vec
from scipy.special import ndtr, ndtri
from scipy.stats import binom, norm

import geopool
from geopool import InputError

VOTES = [7, 3, 0, 12, 5, 3, 1, 9, 4, 6, 2, 8, 1, 3]
CHANCES = np.array([0.9, 0.5, 0.3, 0.62, 1, 0.02, 0.5, 0, 0.999, 0.45, 0.7, 0.55, 0.1, 0.8])
STATES = {"state": list("abcdefghijklmn"), "votes": VOTES, "p": CHANCES}
RHO = [0, 0.3, 0.9, 0.999, 1]

THREE = {"state": list("abc"), "votes": [1, 1, 1]}
PANEL = THREE | {"x": [0.5, 0.2, 0.9], "y": [0.9, 0.6, None], "outcome": [1, 0, 1]}


def election(table, **keys):
    return geopool.sweep(model="election", table=table, **keys)


def convolved(chances, votes):
    """The distribution, and then each state's chance of being decisive."""
    terms = [np.bincount([0, v], [1 - p, p]) for p, v in zip(chances, votes, strict=True)]
    needed = sum(votes) // 2 + 1
    others = (reduce(np.convolve, terms[:s] + terms[s + 1 :]) for s in range(len(votes)))
    decisive = [x[needed - v : needed].sum() for x, v in zip(others, votes, strict=True)]
    return np.concatenate([reduce(np.convolve, terms), decisive])


@pytest.fixture(scope="module")
def exact():
    return election(STATES, correlation=RHO)


def test_independent_states_are_a_convolution():
    ds, expected = election(STATES), convolved(CHANCES, VOTES)
    assert "run" not in ds.dims
    np.testing.assert_allclose(np.r_[ds.distribution, ds.decisive], expected, rtol=1e-12)
    parts = expected[33:65].sum(), expected[32], expected[:32].sum()
    np.testing.assert_allclose([ds.p_win, ds.p_tie, ds.p_lose], parts, rtol=1e-12)


@pytest.mark.parametrize("rho", RHO[:-1])
def test_the_shared_error_is_integrated_accurately(exact, rho):
    def given_z(z):
        chances = ndtr((ndtri(CHANCES) + rho**0.5 * z) / (1 - rho) ** 0.5)
        return norm.pdf(z) * convolved(chances, VOTES)

    expected = quad_vec(given_z, -8, 8, epsabs=1e-10, epsrel=0)[0]
    ds = exact.sel(correlation=rho)
    np.testing.assert_allclose(np.r_[ds.distribution, ds.decisive], expected, atol=1e-10)


def test_correlation_keeps_each_states_chance(exact):
    np.testing.assert_allclose(exact.p_state, np.tile(CHANCES, (len(RHO), 1)), rtol=1e-12)
    np.testing.assert_allclose(exact.expected_votes, CHANCES @ VOTES, rtol=1e-11)


def test_at_full_correlation_the_tipping_state_decides(exact):
    order = np.argsort(-CHANCES)
    tipping = order[np.searchsorted(np.cumsum(np.array(VOTES)[order]), 33)]
    assert exact.p_win.sel(correlation=1).item() == pytest.approx(CHANCES[tipping], abs=1e-12)


@pytest.mark.thorough
def test_enumeration_and_monte_carlo_agree_with_the_generating_function(exact):
    listed = election(STATES, correlation=RHO, method="enumeration")
    drawn = election(STATES, correlation=RHO, method="monte_carlo", runs=8, draws=5000)
    assert drawn.p_win.dims == ("correlation", "run")
    for name in ("p_win", "p_tie", "p_lose", "distribution", "decisive"):
        np.testing.assert_allclose(listed[name], exact[name], atol=1e-13)
        error = np.sqrt(exact[name] * (1 - exact[name]) / 40_000)
        assert (abs(drawn[f"{name}_mean"] - exact[name]) <= 5 * error + 1e-4).all()
    np.testing.assert_allclose(drawn.p_win * 5000, np.round(drawn.p_win * 5000))


def test_a_landslide_keeps_the_digits_of_its_upset():
    table = {"votes": [1] * 101, "p": [0.99] * 101, "q": [0.01] * 101}
    ds = election(table, needed=[51, 30])
    np.testing.assert_allclose(ds.p_lose[0], binom.cdf([50, 29], 101, 0.99), rtol=1e-10)
    np.testing.assert_allclose(ds.p_win[1], binom.sf([50, 29], 101, 0.01), rtol=1e-10)
    expected = binom.pmf([[50, 29]], 100, [[0.99], [0.01]])
    np.testing.assert_allclose(ds.decisive.isel(state=7), expected, rtol=1e-10)


def test_pools_leave_out_the_outcome_and_blanks():
    pools = ["linear", "geometric", "harmonic", "multiplicative"]
    ds = election(pd.DataFrame(PANEL), forecast=pools)
    np.testing.assert_allclose(ds.p_state.sel(state="a"), [0.7, 0.75, 27 / 34, 0.9])
    np.testing.assert_allclose(ds.p_state.sel(state="c"), 0.9)
    half = election(PANEL, forecast="multiplicative", alpha=0.5)
    assert half.p_state.sel(state="a").item() == pytest.approx(0.75)


def test_with_no_forecast_each_column_has_its_turn_and_is_clipped_only_on_request():
    table = THREE | {"name": ["A", "B", "C"], "x": [1, 0.5, 0], "y": [1, 1, 0.5]}
    ds = election(table, clip=[0, 0.1])
    assert ds.forecast.values.tolist() == ["x", "y"]
    assert ds.p_win.sel(forecast="y", clip=0) == 1
    np.testing.assert_allclose(ds.p_state.sel(forecast="x", clip=0.1), [0.9, 0.5, 0.1])


@pytest.mark.thorough
def test_polls_by_the_median_method(tmp_path):
    path = tmp_path / "polls.csv"
    rows = ["Ash,3,1,3", "Elm,2,-2%,4%", "ash.,,9,4", "Oak,3,0.5,2", "Ash,3,2,8"]
    path.write_text("\n".join(["State,Votes,Margin,Error", *rows]))
    margin, error = np.array([2, -2, 0.5]), np.array([4 / 3**0.5, 4, 2])
    ds = election(path, shared_error=[0, 3])
    np.testing.assert_allclose(ds.p_state, ndtr(margin / np.hypot(error, [[0], [3]])))
    expected = quad_vec(
        lambda z: norm.pdf(z) * convolved(ndtr((margin + 3 * z) / error), [3, 2, 3]), -9, 9
    )[0]
    np.testing.assert_allclose(ds.distribution[1], expected[:9], atol=1e-10)

    assert (ds.meta_margin > 0).all()
    for at, lead in enumerate(ds.meta_margin.values):
        even = election(path, shared_error=[0, 3], shift=-lead).isel(shared_error=at)
        assert even.p_win.item() == pytest.approx(even.p_lose.item(), abs=1e-10)
        assert even.meta_margin.item() == pytest.approx(0, abs=1e-10)


POLL = {"state": ["a", "a"], "votes": [3, 3], "margin": [1, 2], "error": [3, 3]}


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        (None, {}, "needs table=FILE"),
        (PANEL | {"votes": [1, -2, 1]}, {}, r"row 2, column 2 \(votes\): must be a whole number"),
        (PANEL | {"votes": [0, 0, 0]}, {}, "must total from 1"),
        (PANEL | {"state": list("aAb")}, {}, "has a row already"),
        (PANEL | {"x": [50, 20, 90]}, {}, "50 is not a probability"),
        (PANEL, {"forecast": "y"}, "row 3.*not blank"),
        (PANEL, {"forecast": "geometrical"}, "Did you mean 'geometric'"),
        (PANEL | {"gain": [1, 0, 1]}, {"forecast": "linear"}, "may be the outcome"),
        (
            THREE | {"x": [0.2] * 3, "y": [0.4] * 3, "mean": [0.3] * 3},
            {"forecast": "linear"},
            "sums up",
        ),
        (THREE | {"x": [0, 0.5, 1], "y": [1, 0.5, 1]}, {"forecast": "geometric"}, "set clip"),
        (PANEL, {"forecast": "x", "shared_error": 2}, "shared_error has no effect"),
        (PANEL, {"forecast": "x", "needed": 4}, "more than the 3 votes"),
        (POLL | {"votes": [3, 4]}, {}, "a has 3 votes on an earlier row"),
        (POLL | {"error": [3, 0]}, {}, r"\(error\): must be"),
        (POLL | {"state": ["a", "Total"]}, {}, "Total sums up other rows"),
        ({"state": ["a"], "ev": [3], "p": [0.5]}, {}, "unknown column 'votes'"),
        (POLL, {"clip": 0.1}, "clip has no effect"),
        ({"votes": [1] * 23, "p": [0.5] * 23}, {"method": "enumeration"}, "up to 22 uncertain"),
    ],
)
def test_bad_input_is_named(table, keys, message):
    with pytest.raises(InputError, match=message):
        election(table, **keys)
