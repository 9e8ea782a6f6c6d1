"""Results and checkpoints of each released format, which every later release must open.

The fixtures were written by the release of their format, and must never be written again.
`product.nc` is `sweep(**KEYS)`, and `half.nc.checkpoint` is the same sweep's `shard="1/2"`. The
keys of the others stand in the tests, and each of their checkpoints is a first shard of two.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import geopool
from geopool.cli.main import main
from geopool.keys import Key, Number
from geopool.models import Kernel, Model, Output

pytestmark = pytest.mark.usefixtures("unchecked")

FIXTURES = Path(__file__).parent / "fixtures"

GRAPH = {"agents": 6, "rounds": 10, "network": "random", "degree": 2, "bias": [0.3, 0.5]}
GRAPH |= {"epsilon": 2, "runs": 3}
SEARCH = {"agents": 3, "rounds": 10, "runs": 22, "gradient": "differences", "starts": 5}


def build(job):
    def compute(batch):
        runs.extend(batch.runs[batch.live.nonzero()[1]].tolist())
        return {"product": np.outer(batch.numbers["x"], batch.runs + 1) * job.values["n"]}

    return Kernel(compute, {"product": Output("x n (run + 1)")}, random=True, lanes=6, variant="1")


runs = []
PRODUCT = Model(
    "product", "", (Key("n", 1, Number(whole=True), ""), Key("x", 1, Number(), "", "number")), build
)
KEYS = {"model": PRODUCT, "n": [1, 2], "x": [0.1, 0.2, 0.3], "runs": 4}


def assert_products(ds):
    np.testing.assert_allclose(ds["product"], ds.n * ds.x * (ds.run + 1))
    np.testing.assert_allclose(ds.product_mean, ds.n * ds.x * (ds.sizes["run"] + 1) / 2)


def copied(version, folder):
    runs.clear()
    return Path(shutil.copytree(FIXTURES / f"format{version}", folder))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def first(tmp_path):
    return copied(1, tmp_path / "outputs")


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_result_opens_and_takes_more_runs_and_cells(tmp_path, version):
    out = copied(version, tmp_path / "stored") / "product.nc"
    with geopool.open_result(out) as ds:
        assert ds.attrs["geopool_format"] == version
        assert json.loads(ds.attrs["config"])["x"] == [0.1, 0.2, 0.3]
        assert_products(ds)
    assert geopool.sweep(**KEYS, out=out).attrs["geopool_format"] == version and not runs
    wider = {"runs": 6, "x": [0.1, 0.15, 0.2, 0.3]}
    assert_products(geopool.sweep(**KEYS | wider, out=out))
    assert sorted(runs) == sorted(2 * [0, 1, 2, 3] + 8 * [4, 5])


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_checkpoint_resumes(tmp_path, capsys, version):
    out = copied(version, tmp_path / "stored") / "half.nc"
    assert main(["merge", str(out)]) == 1
    assert "shard 2/2 is missing" in capsys.readouterr().err
    assert geopool.best_cells(out, better="low").attrs["runs"] == 2
    assert_products(geopool.sweep(**KEYS, out=out))
    assert sorted(runs) == 6 * [2] + 6 * [3]
    assert not out.with_suffix(".nc.checkpoint").exists()


@pytest.mark.thorough
def test_a_checkpoint_resumes_under_the_name_that_it_was_given(first, monkeypatch, capsys):
    monkeypatch.chdir(first.parent)
    (first / "summarised.nc.checkpoint").rename(first / "community-1bfb0d0f.nc.checkpoint")
    keys = {"agents": 4, "rounds": 10, "bias": [0.3, 0.5], "update": ["bayes", "expl"], "c": [0, 1]}
    keys |= {"runs": 6, "keep_runs": False}
    assert main(["sweep", *(f"{name}={value}" for name, value in keys.items())]) == 0
    assert "Resuming outputs/community-1bfb0d0f.nc: 12 of 36 runs" in capsys.readouterr().out
    found = xr.load_dataset(first / "community-1bfb0d0f.nc")
    xr.testing.assert_allclose(found, geopool.sweep(**keys), rtol=1e-4)


def test_a_checkpoint_on_one_random_graph_is_left_whole_unless_that_is_asked_for(first):
    before = contents(first)
    with pytest.raises(geopool.InputError, match=r"unfinished work.*differs in redraw"):
        geopool.sweep(**GRAPH, out=first / "graph.nc")
    assert contents(first) == before
    found = geopool.sweep(**GRAPH, redraw=False, out=first / "graph.nc")
    xr.testing.assert_allclose(found, geopool.sweep(**GRAPH, redraw=False), rtol=1e-4)


@pytest.mark.parametrize("name", ["random_network.nc", "partial_cycle.nc"])
@pytest.mark.thorough
def test_a_communitys_result_replays_and_takes_more_runs(first, name):
    old = xr.load_dataset(first / name)
    cell = {dim: old[dim].values[-1].item() for dim in old.brier.dims}
    assert geopool.replay(first / name, **cell).check.startswith("Checked")
    recipe, swept = json.loads(old.config), old.sizes["run"]
    keys = recipe | {"redraw": name != "random_network.nc", "runs": 33}
    np.testing.assert_allclose(
        geopool.sweep(**keys, out=first / name).brier[..., :swept], old.brier, rtol=1e-4
    )


def test_a_result_whose_last_cycle_was_biased_is_not_called_finished(first):
    recipe = json.loads(xr.load_dataset(first / "partial_cycle.nc").config)
    with pytest.raises(geopool.InputError, match="not spread evenly"):
        geopool.sweep(**recipe, out=first / "partial_cycle.nc")


def test_results_of_two_formats_combine(first):
    old = xr.load_dataset(first / "random_network.nc")
    new = geopool.sweep(**json.loads(old.config) | {"redraw": False, "rounds": 7})
    both = geopool.combine(first / "random_network.nc", new)
    np.testing.assert_array_equal(both.brier.sel(rounds=old.rounds.item()), old.brier)
    np.testing.assert_array_equal(both.brier.sel(rounds=7), new.brier)


def test_a_stored_search_is_shown_and_not_repeated(first):
    before = contents(first)
    assert geopool.tune(**SEARCH, out=first / "search.nc").attrs["geopool_format"] == 1
    assert contents(first) == before


@pytest.mark.thorough
def test_a_stored_search_goes_on_from_its_finished_cells(first):
    with pytest.raises(geopool.InputError, match="a different search"):
        geopool.tune(**SEARCH, epsilon=[2, 0.5], out=first / "searches.nc")
    ds = geopool.tune(**SEARCH, epsilon=[2, 1], out=first / "searches.nc")
    assert ds.c_opt.sel(epsilon=2) == xr.load_dataset(first / "search.nc").c_opt
    assert ds.gap.notnull().all() and not (first / "searches.nc.checkpoint").exists()
