"""Sampled designs, and the sensitivity of a measure to their keys."""

import json
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from scipy import stats
from sweep_models import NOISE, computed

import geopool
from geopool import InputError
from geopool.analysis.best import Contest
from geopool.analysis.command import command_for, undescribed
from geopool.analysis.listing import best_listing
from geopool.analysis.measures import Estimates
from geopool.cli.main import main

TURN = "-3.141592653589793..3.141592653589793:uniform"
FIRST_ORDER, TOTAL = [0.314, 0.442, 0], [0.558, 0.442, 0.244]


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr("geopool.analysis.sensitivity.RESAMPLES", 199)


def ishigami(x1=0.0, x2=0.0, x3=0.0, a=7.0, b=0.1):
    return {"y": jnp.sin(x1) + a * jnp.sin(x2) ** 2 + b * x3**4 * jnp.sin(x1)}


def noisy(key, x1=0.0, x2=0.0, x3=0.0, sd=1.0):
    draw = jax.random.normal(key)
    return {"y": ishigami(x1, x2, x3)["y"] + sd * draw, "draw": draw}


def sampled(model, **keys):
    return geopool.sweep(model=model, **{"x1": TURN, "x2": TURN, "x3": TURN} | keys)


@pytest.mark.parametrize("design", ["sobol", "lhs"])
def test_each_stratum_of_each_key_has_one_sample(design):
    ds = sampled(ishigami, samples=64, design=design, x1="1e-3..10:log", x2="0..2:uniform")
    for places in (np.log10(ds.x1 / 1e-3) / 4, ds.x2 / 2):
        assert sorted((places.values * 64).astype(int)) == list(range(64))
    np.testing.assert_allclose(ds.y, ishigami(ds.x1.values, ds.x2.values, ds.x3.values)["y"], 1e-4)


def test_samples_follow_the_seed_and_not_the_order_of_typing():
    keys = {"model": ishigami, "samples": 500, "design": "random"}
    one = geopool.sweep(**keys, x1="0..1:uniform", x2="5..6:uniform")
    xr.testing.assert_equal(one, geopool.sweep(**keys, x2="5..6:uniform", x1="0..1:uniform"))
    other = geopool.sweep(**keys, x1="0..1:uniform", x2="5..6:uniform", seed=1)
    assert abs(np.corrcoef(one.x1, other.x1)[0, 1]) < 0.15
    assert stats.kstest(one.x1, "uniform").pvalue > 0.001


def test_whole_numbers_are_sampled_evenly_with_both_ends():
    ds = geopool.sweep(model=NOISE, samples=32, size="2..5:uniform", runs=2)
    assert np.bincount(ds["size"]).tolist() == [0, 0, 8, 8, 8, 8]
    assert len(np.unique(ds.value)) == 64
    assert (ds.steps.count("step") == ds["size"]).all()


def test_samples_have_their_own_draws_which_other_axes_share():
    ds = sampled(noisy, samples=256, sd=[1, 2], runs=8)
    assert ds.draw.dims == ("point", "sd", "run")
    assert (ds.draw.sel(sd=1) == ds.draw.sel(sd=2)).all()
    assert len(np.unique(ds.draw)) == 256 * 8
    assert stats.kstest(ds.draw.sel(sd=1).values.ravel(), "norm").pvalue > 0.01


@pytest.mark.thorough
def test_a_community_sample_has_its_own_flips_truth_and_graph(unchecked):
    keys = {"agents": 6, "rounds": 8, "bias": "even", "network": "random", "degree": 2}
    ds = geopool.sweep(**keys, samples=64, epsilon="3..4:uniform", c=[0, 1e-9], runs=2)
    # No distance reaches these radii, so only the draws tell samples apart.
    assert len(np.unique(ds.brier.sel(c=0))) > 80
    np.testing.assert_allclose(ds.brier.sel(c=0), ds.brier.sel(c=1e-9), 1e-2)
    whole = geopool.sweep(**keys, epsilon=3, c=0, runs=1100)
    error = ds.brier.sel(c=0).std() / 128**0.5
    assert abs(ds.brier.sel(c=0).mean() - whole.brier_mean) < 4 * error
    assert "Checked" in geopool.replay(ds, point=37, c=0, run=1).attrs["check"]


def test_more_samples_and_runs_extend_a_result(tmp_path):
    keys = {"model": NOISE, "x": "0..1:uniform", "y": [1, 2], "out": tmp_path / "a.nc"}
    geopool.sweep(**keys, samples=8, runs=2)
    computed.clear()
    grown = geopool.sweep(**keys, samples=20, runs=3)
    assert sum(computed) == 2 * (20 * 3 - 8 * 2)
    xr.testing.assert_equal(grown, geopool.sweep(**keys | {"out": None}, samples=20, runs=3))
    with pytest.raises(InputError, match=r"different result \(it differs in design\)"):
        geopool.sweep(**keys, samples=20, runs=3, design="lhs")
    with pytest.raises(InputError, match="it has more samples: 20"):
        geopool.sweep(**keys, samples=8, runs=2)
    assert geopool.best_cells(grown).attrs["tied"].endswith("(3 runs)")
    assert geopool.best_cells(grown, point=0).attrs["tied"].endswith("(3 paired runs)")
    inside = [x for x in grown.x.values if 0.25 <= x <= 0.5]
    for region in ("0.25..0.5", "0.25..0.5:uniform"):
        assert geopool.best_cells(grown, x=region).x.values.tolist() == inside


def test_a_key_that_some_cells_ignore_has_no_share_in_them():
    keys = {"x": "0..1:uniform", "y": "0..1:uniform", "size": [2, 3], "runs": 2}

    def build(job):
        return replace(NOISE.build(job), ignores=["y"] * (job.values["size"] == 2))

    ds = geopool.sweep(model=replace(NOISE, build=build), samples=16, design="saltelli", **keys)
    found = geopool.sensitivity(ds).sel(key="y")
    for name in ("first_order", "total", "total_high"):
        assert (found[name] == 0).values.tolist() == [True, False]
    listing = best_listing(Contest(Estimates(ds, "value"), ["size"]), 1, 9)
    assert [row[listing.header.index("y")] == "any" for row in listing.rows] == [True, False]


def test_the_record_remakes_the_result_and_results_combine():
    one, other = (sampled(ishigami, samples=16, a=a) for a in (7, 8))
    assert "samples=16 design=sobol" in command_for(one.attrs)
    assert not undescribed(one)
    both = geopool.combine(one, other)
    again = geopool.sweep(**json.loads(both.attrs["config"]) | {"model": ishigami})
    xr.testing.assert_equal(both, again)
    with pytest.raises(InputError, match="differ in their samples"):
        geopool.combine(one, sampled(ishigami, samples=32, a=8))


def test_a_model_keeps_its_own_key_of_a_common_name():
    def own(samples=3, until=1.0):
        return {"y": samples * until}

    assert geopool.sweep(model=own, samples=[1, 2], until=4).y.values.tolist() == [4, 8]
    with pytest.raises(InputError, match="its own key samples"):
        geopool.sweep(model=own, until="0..1:uniform")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"c": "0..1:log"}, "must start above 0"),
        ({"c": "2..1:uniform"}, "must rise"),
        ({"c": "0..1:unifrom"}, "uniform"),
        ({"misread": "0..2:uniform"}, "misread must be a number at least 0 and at most 1"),
        ({"agents": "1.5..9:uniform"}, "agents must be a whole number"),
        ({"runs": "1..9:uniform"}, "runs cannot be sampled"),
        ({"c": "0..1:uniform", "samples": None}, "needs a number of samples"),
        ({}, "samples needs a key to sample"),
        ({"samples": None, "design": "lhs"}, "design needs a key to sample"),
        ({"c": "0..1:uniform", "design": "saltelli", "samples": 100}, "samples=128"),
        ({"c": "0..1:uniform", "update": "bayes"}, "c cannot be sampled: it has no effect"),
        ({"c": "0..1:uniform", "points": {"epsilon": [1, 2]}}, "table of points"),
        ({"c": "0..1:uniform", "samples": 2**16, "runs": 2**17}, "runs may be at most 65,536"),
    ],
)
def test_a_bad_design_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        geopool.sweep(**{"samples": 8} | keys)


def test_ishigami_has_its_known_indices():
    found = geopool.sensitivity(sampled(ishigami, samples=4096, design="saltelli", b=[0.1, 0]))
    assert found.key.values.tolist() == ["x1", "x2", "x3"]
    for name, exact in {"first_order": FIRST_ORDER, "total": TOTAL}.items():
        np.testing.assert_allclose(found[name].sel(b=0.1), exact, atol=0.01)
        assert (found[f"{name}_low"].sel(b=0.1) <= exact).all()
        assert (found[f"{name}_high"].sel(b=0.1) >= exact).all()
        np.testing.assert_allclose(found[name].sel(b=0), [4 / 53, 49 / 53, 0], atol=0.01)
    assert (found.noise == 0).all()


@pytest.mark.parametrize("keep_runs", [True, False])
def test_noise_is_reported_and_left_out_of_the_indices(keep_runs):
    ds = sampled(noisy, samples=4096, design="saltelli", sd=4, runs=2, keep_runs=keep_runs)
    found = geopool.sensitivity(ds)
    assert found.noise_low < 8 / (8 + 13.845) < found.noise_high
    np.testing.assert_allclose(found.first_order, FIRST_ORDER, atol=0.07)
    np.testing.assert_allclose(found.total, TOTAL, atol=0.07)


def test_a_single_key_causes_everything():
    ds = geopool.sweep(model=ishigami, x1=TURN, samples=256, design="saltelli")
    assert geopool.sensitivity(ds).total.item() == pytest.approx(1, abs=0.03)


def test_a_design_that_cannot_give_indices_is_refused():
    whole = sampled(noisy, samples=16, design="saltelli", runs=1)
    for ds, message in [
        (sampled(ishigami, samples=64), "this has design=sobol"),
        (geopool.sweep(model=ishigami, x1=[0, 1]), "this is not sampled"),
        (whole.isel(point=slice(40)), "needs every point"),
        (whole, "needs runs=2"),
    ]:
        with pytest.raises(InputError, match=message):
            geopool.sensitivity(ds)


def test_the_command_prints_draws_and_saves(tmp_path, capsys):
    path = tmp_path / "a.nc"
    sampled(noisy, samples=64, design="saltelli", sd=[1, 2], runs=2, out=path)
    assert main(["sensitivity", str(path)]) == 0
    assert "first order" in capsys.readouterr().out
    assert (tmp_path / "a-sensitivity.png").exists()
    for _ in range(2):
        assert main(["sensitivity", str(path), f"out={tmp_path / 's.nc'}"]) == 0
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "s.nc"), geopool.sensitivity(path))
    for command in ("export", "report", "plot"):
        assert main([command, str(tmp_path / "s.nc")]) == 0

    figure = geopool.plot(path)
    assert [axes.get_xlabel() for axes in figure.axes] == ["x1", "x2", "x3"]
    assert figure.legends[0].get_title().get_text() == "sd"
