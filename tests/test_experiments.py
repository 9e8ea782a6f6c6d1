"""The shipped experiments of the next paper: valid, and drawn as their pages show them."""

import numpy as np
import pytest
from made_up import result

import geopool
from geopool.keys import coordinate
from geopool.models.community.figure import VIEWS
from geopool.sweeps.config import resolve
from geopool.sweeps.plan import Plan


@pytest.mark.parametrize("name", VIEWS)
def test_each_is_a_sweep_that_its_view_suits(name):
    plan = Plan(resolve({"experiment": name}), "cpu")
    coords = {dim: coordinate(axis) for dim, axis in plan.config.axes.items()}
    scores = np.random.default_rng(0).uniform(1, 2, (*map(len, coords.values()), 3))
    ds = result(coords, **dict.fromkeys(plan.manifest().outputs, scores)).assign_attrs(
        experiment=name
    )
    figure, view = geopool.plot(ds), VIEWS[name]
    assert view.get("x", "speed").replace("_", " ") in {axes.get_xlabel() for axes in figure.axes}
    if "hue" in view:
        assert figure.legends[0].get_title().get_text() == view["hue"].replace("_", " ")
    # With a dimension overridden by one value, the figure falls back on the default.
    assert geopool.plot(ds.isel({view.get("hue", "pool"): 0})).axes


@pytest.mark.thorough
def test_the_best_scale_is_the_size_of_the_group():
    ds = geopool.sweep(experiment="scaling", agents=4, rounds=40, epsilon=2, runs=1100)
    assert ds.brier_mean.idxmin() == 4
