"""Rebuilding one run from a result's record."""

import json

import jax
import numpy as np
import pytest
import xarray as xr
from made_up import saved
from patches import group_agents, skip_self_check

import geopool
from geopool import GeopoolError, InputError, replay
from geopool.cli.main import main
from geopool.models.simple import simple_model

pytestmark = pytest.mark.usefixtures("unchecked")

SMALL = {"agents": 20, "rounds": 30, "runs": 6, "seed": 3}
CELL = {"bias": 0.6, "c": 0.5, "epsilon": 1}


@pytest.fixture(scope="module")
def swept():
    """The sweep groups its agents, and a replay does not."""
    with pytest.MonkeyPatch.context() as patch:
        group_agents(patch)
        skip_self_check(patch)
        return geopool.sweep(bias=[0.3, 0.6], c=[0, 0.5], epsilon=[0.3, 1], **SMALL)


@pytest.mark.parametrize("run", [0, 5])
@pytest.mark.parametrize("cell", [CELL, {"bias": 0.3, "c": 0, "epsilon": 0.3}])
def test_the_credences_give_the_stored_score(swept, cell, run):
    rebuilt = replay(swept.isel(c=[1, 0]), run=run, **cell)
    credences = rebuilt.credences_by_round
    errors = (credences - (credences.hypothesis == cell["bias"])) ** 2
    score = errors.sum("hypothesis").mean("agent").sum("round")
    assert float(score) == pytest.approx(float(swept.brier.sel(run=run, **cell)), rel=1e-4)
    assert credences.shape == (30, 20, 11) and rebuilt.attrs["check"].startswith("Checked")


def test_the_worst_run_every_few_rounds(swept):
    rebuilt = replay(swept, run="worst", every=10, **CELL)
    assert rebuilt["run"] == swept.brier.sel(CELL).idxmax()
    assert rebuilt["round"].values.tolist() == [10, 20, 30]


def test_a_run_that_differs_is_an_error_and_writes_nothing(swept, tmp_path):
    with pytest.raises(GeopoolError, match=r"the replay gives brier = .*, but the result has"):
        replay(swept.assign(brier=swept.brier * 1.01), tmp_path / "a.nc", **CELL)
    assert not list(tmp_path.iterdir())


def test_the_command_saves_and_draws(swept, tmp_path, capsys):
    path = saved(swept, tmp_path / "r.nc")
    words = ["replay", path, "bias=0.6", "c=0.5", "epsilon=1", "run=2"]
    assert main(words) == main(words) == 0
    assert "Checked: brier is" in capsys.readouterr().out
    out = tmp_path / "r-replay-bias=0.6-c=0.5-epsilon=1-run=2.nc"
    ds = xr.load_dataset(out)
    _, members, count, *_ = geopool.plot(out).axes
    np.testing.assert_array_equal(count.lines[0].get_ydata(), ds.camps_by_round)
    expected = np.sort((ds.credences_by_round @ ds.hypothesis).values)
    np.testing.assert_allclose(np.sort(members.collections[0].get_array().T), expected, rtol=1e-5)
    assert out.with_suffix(".png").exists()

    assert main([*words, f"out={path}"]) == 2
    assert xr.load_dataset(path).attrs["geopool_kind"] == "sweep"


def test_without_kept_runs_it_is_unchecked_and_says_so(swept):
    recipe = json.loads(swept.attrs["config"]) | {"keep_runs": False}
    summaries = swept.drop_dims("run").assign_attrs(config=json.dumps(recipe))
    rebuilt = replay(summaries, run=5, **CELL)
    assert rebuilt.attrs["check"].startswith("Not checked")
    assert float(rebuilt.brier) == pytest.approx(float(swept.brier.sel(run=5, **CELL)), rel=1e-4)
    with pytest.raises(InputError, match=r"has run=0\.\.5"):
        replay(summaries, run=6, **CELL)


def test_a_changed_table_is_named(tmp_path):
    prior = tmp_path / "prior.csv"
    prior.write_text("0.5" + ",0.05" * 10)
    ds = geopool.sweep(prior=str(prior), keep_runs=False, **SMALL)
    prior.write_text("0.05," * 10 + "0.5")
    with pytest.raises(InputError, match=r"prior\.csv has changed since the sweep"):
        replay(ds)


@pytest.mark.thorough
def test_a_rule_that_has_no_file_is_needed_only_for_its_own_cells():
    def lazy(log_p, log_likelihood):
        return log_p + log_likelihood / 2

    ds = geopool.sweep(agents=2, rounds=3, runs=2, update=[lazy, "bayes"])
    for update, name in ((lazy, "lazy"), ("bayes", "bayes")):
        stored = float(ds.brier.sel(update=name, run=1))
        assert float(replay(ds, update=update, run=1).brier) == pytest.approx(stored, rel=1e-4)


def test_any_model_even_one_from_python():
    @simple_model
    def walk(key, drift=0.0):
        return {"path": (drift + jax.random.normal(key, (4,))).cumsum()}

    ds = geopool.sweep(model=walk, drift=[0, 1], runs=3)
    rebuilt = replay(ds, model=walk, drift=1, run=2)
    np.testing.assert_allclose(rebuilt.path, ds.path.sel(drift=1, run=2))
    (line,) = geopool.plot(rebuilt).axes[0].collections[0].get_segments()
    np.testing.assert_allclose(line, np.c_[range(4), rebuilt.path])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"c": 0}, r"one value of each of: bias=\[0.3,0.6\] epsilon=\[0.3,1\]"),
        (CELL | {"c": 0.4}, r"which has c=\[0,0.5\]"),
        (CELL | {"c": [0, 0.5]}, "one value of c"),
        (CELL | {"agents": 5}, "which has agents=20"),
        (CELL | {"run": 6}, r"which has run=\[0,1,2,3,4,5\]"),
    ],
)
def test_a_cell_that_is_not_there(swept, keys, message):
    with pytest.raises(InputError, match=message):
        replay(swept, **keys)


def test_code_that_a_result_names_runs_only_if_trusted(tmp_path):
    own, ran = tmp_path / "own.py", tmp_path / "ran"
    own.write_text("def lazy(log_p):\n    return log_p\n")
    ds = geopool.sweep(agents=2, rounds=3, runs=2, update=f"{own}:lazy")
    own.write_text(f"{own.read_text()}open({str(ran)!r}, 'w').close()\n")
    with pytest.raises(geopool.InputError, match=r"own\.py:lazy.*run_code=true"):
        replay(ds)
    assert not ran.exists()
    assert replay(ds, run_code=True).check.startswith("Checked")
