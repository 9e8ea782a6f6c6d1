"""The bus, against the primer's formulas, numerical integrals and a direct simulation."""

import math

import numpy as np
import pytest
from scipy.integrate import quad

import geopool
from geopool import InputError


def test_the_primers_two_theories():
    ds = geopool.sweep(model="bus", wait=[2, 5, 8], gap_min=[3, 7], gap_max=[7, 9]).p_stopped
    np.testing.assert_allclose(ds.sel(gap_min=7, gap_max=7), [0.134615, 0.28, 1], atol=1e-6)
    np.testing.assert_allclose(
        ds.sel(gap_min=3, gap_max=9), [0.149161, 0.385862, 0.920299], atol=1e-6
    )
    # Equation 21, which should end in 6 − t·log 3.
    waiting = (6 - 2 * math.log(3)) / 6
    assert ds.sel(wait=2, gap_min=3, gap_max=9).item() == pytest.approx(0.1 / (0.1 + 0.9 * waiting))


@pytest.mark.parametrize(
    ("keys", "draw_gaps"),
    [
        ({}, lambda rng, n: rng.uniform(3, 9, n)),
        ({"gap_min": 0, "gap_max": 12}, lambda rng, n: rng.uniform(0, 12, n)),
        (
            {"gaps": {"gap": [4, 7, 30], "prior": [5, 4, 1]}},
            lambda rng, n: rng.choice([4, 7, 30], n, p=[0.5, 0.4, 0.1]),
        ),
        (
            {"gaps": {"gap_min": [3, 9], "gap_max": [9, 20], "prior": [0.8, 0.2]}},
            lambda rng, n: np.interp(rng.random(n), [0, 0.8, 1], [3, 9, 20]),
        ),
    ],
)
def test_against_a_direct_simulation(keys, draw_gaps):
    rng, nights = np.random.default_rng(0), 400_000
    gap = draw_gaps(rng, nights)
    arrival = np.where(rng.random(nights) < 0.1, np.inf, gap * rng.random(nights))
    ds = geopool.sweep(model="bus", wait=[0, 2, 4, 6.5], **keys)
    for wait in ds.wait.values:
        further = arrival[arrival > wait] - wait
        running = np.isfinite(further)
        samples = {
            "p_stopped": ~running,
            "p_running": running,
            "p_soon": further <= 2,
            "p_soon_if_running": further[running] <= 2,
            "further_wait": further[running],
            "expected_gap": gap[arrival > wait][running],
        }
        for name, x in samples.items():
            error = 4.5 * x.std() / math.sqrt(len(x))
            assert ds[name].sel(wait=wait).item() == pytest.approx(x.mean(), abs=error + 1e-12)


def test_digits_are_kept_as_the_wait_nears_the_longest_gap():
    ds = geopool.sweep(model="bus", wait=[7.9, 8.2, 8.999, 8.999999999])
    for wait, found in zip(ds.wait.values, ds.p_running.values, strict=True):
        waiting = quad(lambda x, wait=wait: x / (wait + x) / 6, 0, 9 - wait)[0]
        assert found == pytest.approx(0.9 * waiting / (0.1 + 0.9 * waiting), rel=1e-12, abs=0)


def test_past_every_gap_the_buses_have_stopped():
    ds = geopool.sweep(model="bus", wait=[9, 10, 11, 1e9])
    assert (ds.p_stopped == 1).all()
    assert (ds.p_soon == 0).all()
    assert ds.further_wait.isnull().all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"gap_min": 9, "gap_max": 3}, "gap_min is above gap_max by 6"),
        ({"wait": -1}, "wait must be a number at least 0"),
        ({"gaps": {"gap_min": [5], "gap_max": [4], "prior": [1]}}, "5 is above gap_max"),
        ({"gaps": {"gap": [5], "prior": [0]}}, "positive sum"),
        ({"gaps": {"gap": [5], "prior": [1]}, "gap_max": 20}, "gap_max has no effect"),
    ],
)
def test_bad_input_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        geopool.sweep(model="bus", **keys)
