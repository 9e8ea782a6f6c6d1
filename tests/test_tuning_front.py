"""Searches with two objectives, on models whose fronts are known exactly and on the community."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import geopool
from geopool.analysis.findings import search_listing
from geopool.cli.main import main
from geopool.keys import Key, Number
from geopool.models import Kernel, Model, Output
from geopool.models.simple import simple_model

PAIR = {"objective": ["near", "far"], "parameter": "x"}


def bowls(x=0.0, y=0.0, apart=1.0):
    """The front is the segment from one centre to the other."""
    return {"near": x**2 + y**2, "far": (x - apart) ** 2 + (y - 0.4 * apart) ** 2}


def test_the_front_spans_the_segment_between_two_bowls():
    bounds = [[-3, 4], [-5, 3]]
    ds = geopool.tune(model=bowls, **PAIR | {"parameter": ["x", "y"]}, bounds=bounds, apart=[0, 1])
    one, whole = ds.sel(apart=0).dropna("pareto", subset=["x_opt"]), ds.sel(apart=1)
    assert one.sizes["pareto"] == 1 and one.near_opt < 1e-4
    detour = (whole.near_opt**0.5 + whole.far_opt**0.5) / np.hypot(1, 0.4)
    assert whole.on_front.sum() == 12 and detour.max() < 1.01
    np.testing.assert_allclose(whole.x_opt, np.linspace(0, 1, 12), atol=0.05)
    assert ds.converged.all() and not ds.at_bound.any() and (ds.near_opt_sem.max() == 0)
    assert len(search_listing(ds).rows) == 13
    assert [x.get_ylabel() for x in geopool.plot(ds).axes] == ["near", "x", "y"]


def test_a_concave_front_with_a_gap_and_a_measure_that_is_better_high():
    """No weighted sum of these two has its optimum anywhere but at an end."""

    def arc(x=0.0):
        return {"near": x, "far": x**2 - jnp.where(abs(x - 0.5) < 0.15, 1, 0)}

    model = simple_model(
        arc, outputs={"near": Output("", better="low"), "far": Output("", better="high")}
    )
    ds = geopool.tune(model=model, **PAIR, bounds=[0, 1], front=21)
    x = ds.x_opt.values
    assert (abs(x - 0.5) >= 0.15 - 1e-9).all() and (x[0], x[-1]) == (0, 1) and ds.at_bound
    assert np.sort(np.diff(x))[-2] < 0.12 and np.diff(x).max() < 0.33
    np.testing.assert_allclose(ds.far_opt, x**2)


def test_the_report_has_the_errors_of_fresh_runs():
    def noisy(key, x=0.0):
        noise = jax.random.normal(key)
        return {"near": (x + noise) ** 2, "far": (x - 2 + noise) ** 2}

    ds = geopool.tune(model=noisy, **PAIR, bounds=[-5, 9], runs=400)
    assert (abs(ds.near_opt - ds.x_opt**2 - 1) < 3.5 * ds.near_opt_sem).all()
    assert abs(ds.x_opt[0]) < 0.2 and abs(ds.x_opt[-1] - 2) < 0.2
    swept = geopool.sweep(model=noisy, x=ds.x_opt.values, runs=800).far
    np.testing.assert_allclose(ds.search_far, swept[:, :400].mean("run"))
    np.testing.assert_allclose(ds.far_opt, swept[:, 400:].mean("run"))
    np.testing.assert_allclose(ds.far_opt_sem, swept[:, 400:].std("run", ddof=1) / 20)


asked = []


def lucky(job):
    """From x = 0.5 up, far falls only on the search's own runs, and rises on the others."""

    def compute(batch):
        x, run = batch.numbers["x"][:, None], batch.runs[None]
        asked.append(int(batch.live.sum()))
        if len(asked) == job.values["stop"] and not any(x < 0 for x in asked):
            asked.append(-1)
            raise KeyboardInterrupt
        return {"near": x + 0 * run, "far": np.where(run < 20, -x, abs(x - 0.5)) + run % 2}

    return Kernel(compute, dict.fromkeys(["near", "far"], Output("a loss")), random=True)


LUCKY = Model(
    "lucky",
    "a front that is partly luck",
    (Key("x", 0, Number(), "x", "number"), Key("stop", 0, Number(), "the batch that is cut off")),
    lucky,
)


def test_fresh_runs_unmask_luck_and_a_stopped_search_resumes(tmp_path):
    keys, out = PAIR | {"model": LUCKY, "bounds": [0, 1], "runs": 20, "front": 5}, tmp_path / "a.nc"
    asked.clear()
    whole = geopool.tune(**keys)
    assert whole.x_opt.values.tolist() == [0, 0.25, 0.5, 0.75, 1]
    assert [row[-1] for row in search_listing(whole).rows] == ["front"] * 3 + ["beaten"] * 2

    work, keys["stop"] = sum(asked), len(asked) - 1
    asked.clear()
    with pytest.raises(KeyboardInterrupt):
        geopool.tune(**keys, out=out)
    asked[:] = [-1]
    xr.testing.assert_equal(
        geopool.tune(**keys, out=out).drop_vars("stop"), whole.drop_vars("stop")
    )
    assert sum(asked) < work / 2


@pytest.mark.thorough
def test_the_communitys_front_matches_a_dense_sweep_and_joins_from_shards(
    tmp_path, capsys, unchecked
):
    words = ["objective=[brier,speed]", "agents=6", "rounds=60", "runs=44", "epsilon=[1,2]"]
    words += [f"out={tmp_path / 'a.nc'}"]
    assert main(["tune", *words, "shard=1/2"]) == main(["tune", *words, "shard=2/2"]) == 0
    assert main(["merge", words[-1]]) == 0
    assert "Pareto front of brier and speed" in capsys.readouterr().out
    ds = xr.load_dataset(tmp_path / "a.nc")
    keys = {x: json.loads(ds.config)[x] for x in ("agents", "rounds", "runs", "bias", "epsilon")}
    grid = geopool.sweep(**keys, c=[0, "1e-3..1e3:x1.2"], measures="speed")
    for name in ("brier", "speed"):
        assert (ds[f"search_{name}"].min("pareto") < 1.02 * grid[f"{name}_mean"].min("c")).all()
    lead = np.minimum(1 - grid.brier_mean / ds.search_brier, 1 - grid.speed_mean / ds.search_speed)
    assert lead.max() < 0.02


def test_a_models_own_start_and_tolerance_keep_their_names():
    def own(x=0.0, start="even", tolerance=0.25):
        return {"near": (x - tolerance - len(start)) ** 2}

    keys = {"model": own, "parameter": "x", "bounds": [0, 9], "search_tolerance": 1e-4}
    ds = geopool.tune(**keys, start=["even", "odd"], tolerance=0.5)
    np.testing.assert_allclose(ds.x_opt, [4.5, 3.5], atol=1e-3)
    assert ds.start_x.dims == ("start", "search_start") and geopool.plot(ds).axes


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"objective": ["brier", "brier"]}, "two different ones"),
        ({"objective": ["brier", "speed", "gap"]}, "two different ones"),
        ({"objective": ["brier", "sped"]}, "unknown objective 'sped'"),
        ({"objective": ["brier", "speed"], "optimizer": "adam"}, "optimizer is for one objective"),
        ({"front": 5}, "front is for two objectives"),
    ],
)
def test_bad_keys_are_refused(keys, message):
    with pytest.raises(geopool.InputError, match=message):
        geopool.tune(**keys)
