"""Cells that stop early, and the map of a difference."""

import numpy as np
import pytest
import sweep_models
import xarray as xr
from commands import assert_same_bits
from matplotlib.contour import ContourSet
from sweep_models import DRAWS, NOISE, computed

import geopool
from geopool import InputError
from geopool.analysis.command import undescribed
from geopool.cli.main import main
from geopool.slurm.status import status

SMALL = {"model": DRAWS, "trial": "0..5", "shift": [0, 0.05, 0.3, 2], "runs": 600, "lanes": 64}
RULES = [
    {"sem": 0.1, "size": [0.5, 2]},
    {"sem": 0.1, "size": [0.5, 2], "keep_runs": False},
    {"until": "best"},
    {"until": "shift=0.3 vs shift=0", "size": [0.5, 2]},
]


def test_each_cell_has_the_first_runs_of_the_full_sweep_until_its_error_is_small():
    keys = SMALL | {"size": [0.1, 1, 9]}
    ds, full = geopool.sweep(**keys, sem=0.1), geopool.sweep(**keys)
    kept = full.score.where(full.run < ds.runs_used)
    xr.testing.assert_equal(ds.score, kept)
    np.testing.assert_allclose(ds.score_mean, kept.mean("run"))
    np.testing.assert_allclose(ds.score_sem, kept.std("run", ddof=1) / ds.runs_used**0.5)
    assert (ds.runs_used.sel(size=0.1) == 100).all()
    assert (ds.runs_used.sel(size=9) == 600).all()
    assert (ds.score_sem.sel(size=1) > 0.05).all() and (ds.score_sem.sel(size=1) <= 0.1).all()
    summaries = geopool.sweep(**keys, sem=0.1, keep_runs=False)
    xr.testing.assert_allclose(summaries, ds.drop_dims("run"))


def test_a_vast_allowance_costs_nothing():
    ds = geopool.sweep(model=DRAWS, trial="0..999", sem=0.5, runs=10_000_000)
    assert ds.sizes["run"] == 100


@pytest.mark.parametrize(
    ("shape", "sem"), [("normal", 0.15), ("normal", 0.05), ("skewed", 0.05), ("rare", 0.005)]
)
def test_intervals_cover_the_mean_after_stopping(shape, sem):
    keys, truth = {"model": DRAWS, "trial": "1..2000", "shape": shape}, 0.03 * (shape == "rare")
    stopped = geopool.sweep(**keys, sem=sem, runs=3000)
    fixed = geopool.sweep(**keys, runs=int(stopped.runs_used.mean()))
    ours, usual = (
        (abs(x.score_mean - truth) < 1.97 * x.score_sem).mean() for x in (stopped, fixed)
    )
    assert max(usual - 0.025, 0.92) < ours < 0.97


@pytest.mark.parametrize("shape", ["normal", "skewed"])
def test_the_true_best_survives_among_near_rivals(shape):
    shifts = [0, *np.arange(1, 6) / 1000, 0.3, 1]
    ds = geopool.sweep(
        model=DRAWS, trial="1..300", shift=shifts, shape=shape, until="best", runs=800
    )
    cells = geopool.best_cells(ds)
    assert (ds.runs_used.sel(shift=0) == ds.runs_used.max("shift")).mean() >= 0.95
    assert cells.tied.sel(shift=0).mean() >= 0.95
    assert ds.runs_used.sel(shift=1).mean() < 80
    assert not cells.best.sel(shift=[0.3, 1]).any()


def test_a_dropped_cell_is_not_best_for_the_luck_of_its_few_runs():
    runs = np.arange(600)
    ds = geopool.sweep(**SMALL, until="best")
    ds["score"] = ds.score - 100 * xr.DataArray(runs[: ds.sizes["run"]] < 32, dims="run")
    cells = geopool.best_cells(ds)
    assert (cells.score_mean.sel(shift=2) < cells.score_mean.sel(shift=0)).all()
    assert not cells.tied.sel(shift=2).any()
    found = geopool.compare(ds, {"shift": 2}, {"shift": 0})
    assert ((found.low < 2) & (found.high > 2)).all()
    assert (found.runs_used == 32).all()


@pytest.mark.thorough
def test_signs_are_settled_as_compare_settles_them_and_its_intervals_cover():
    keys = {"model": DRAWS, "shift": [0, 0.3], "size": [0.3, 1, 9], "runs": 500}
    covered = []
    for seed in range(60):
        ds = geopool.sweep(**keys, seed=seed, until="shift=0.3 vs shift=0")
        found = geopool.compare(ds, {"shift": 0.3}, {"shift": 0})
        assert (found.settled | (found.runs_used == 500)).all()
        assert found.runs_used[0] < 200
        covered.append(((found.low < 0.3) & (found.high > 0.3)).all())
    assert np.mean(covered) >= 0.95


def test_sem_ends_a_contest_between_cells_that_are_as_good():
    keys = SMALL | {"shift": [0, 1e-6], "until": "best"}
    assert (geopool.sweep(**keys).runs_used == 600).mean() > 0.8
    assert (geopool.sweep(**keys, sem=0.2).runs_used < 100).all()


@pytest.mark.parametrize("rule", RULES)
def test_interruptions_and_shards_change_nothing(rule, tmp_path, monkeypatch):
    expected, out = geopool.sweep(**SMALL, **rule), tmp_path / "a.nc"
    computed.clear()
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="is gone"):
        patch.setenv("DRAWS_FAIL_FROM", "120")
        geopool.sweep(**SMALL, **rule, out=out)
    assert 0 < status(out).done < status(out).total
    assert "Unfinished" in geopool.best_cells(out).attrs["unfinished"]
    geopool.sweep(**SMALL, **rule, out=out)
    assert_same_bits(out, expected)
    assert sum(computed) < 1.1 * expected.runs_used.sum()

    computed.clear()
    for shard in ("3/3", "1/3"):
        assert geopool.sweep(**SMALL, **rule, out=tmp_path / "b.nc", shard=shard).runs_left > 0
    assert main(["merge", str(tmp_path / "b.nc")]) == 1
    geopool.sweep(**SMALL, **rule, out=tmp_path / "b.nc", shard="2/3")
    assert main(["merge", str(tmp_path / "b.nc")]) == 0
    assert_same_bits(tmp_path / "b.nc", expected)
    assert sum(computed) == expected.runs_used.sum()
    geopool.sweep(**SMALL, **rule, out=tmp_path / "c.nc", checkpoint=False)
    assert_same_bits(tmp_path / "c.nc", expected)


def test_a_stopped_result_takes_more_runs_and_a_stricter_rule_but_loses_none(tmp_path):
    keys, out = SMALL | {"size": [0.5, 2]}, tmp_path / "a.nc"
    used = 0
    for more in [
        {"sem": 0.2},
        {"sem": 0.2},
        {"sem": 0.08},
        {"sem": 0.08, "runs": 900},
        {"runs": 900},
    ]:
        expected = geopool.sweep(**keys | more)
        computed.clear()
        xr.testing.assert_allclose(geopool.sweep(**keys | more, out=out), expected)
        assert (used := used + sum(computed)) == expected.score.count()
    with pytest.raises(InputError, match="differs in sem"):
        geopool.sweep(**keys | {"runs": 900}, sem=0.2, out=out)


def test_summaries_that_ended_between_two_looks_take_more_runs(tmp_path):
    keys = SMALL | {"size": 9, "sem": 0.1, "keep_runs": False}
    geopool.sweep(**keys, out=tmp_path / "a.nc")
    longer = geopool.sweep(**keys | {"runs": 900}, out=tmp_path / "a.nc")
    xr.testing.assert_allclose(longer, geopool.sweep(**keys | {"runs": 900}))


@pytest.mark.parametrize("rule", RULES)
def test_every_command_reads_unequal_counts(rule, tmp_path, capsys):
    keys = SMALL | rule | {"model": f"{sweep_models.__file__}:DRAWS", "out": tmp_path / "a.nc"}
    assert main(["sweep", *(f"{k}={v}" for k, v in keys.items())]) == 0
    printed = capsys.readouterr().out
    assert "of at most 600 runs on average" in printed
    assert "nan" not in printed
    for command in ("best", "plot", "report", "export"):
        assert main([command, str(keys["out"])]) == 0
    ds = xr.load_dataset(keys["out"])
    assert not undescribed(ds)
    np.testing.assert_allclose(geopool.best_cells(ds).score_mean, ds.score_mean)
    assert geopool.plot(ds, measure="runs_used").axes
    cell = {"trial": 0, "shift": 2} | ({"size": 0.5} if "size" in rule else {})
    with pytest.raises(InputError, match="run=599 is not in the result"):
        geopool.replay(ds, **cell, run=599, run_code=True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "bus", "sem": 0.1, "runs": None}, "sem has no effect where nothing is random"),
        ({"sem": 0}, "sem must be a number above 0"),
        ({"sem": 0.1, "runs": 50}, "first looks after 100 runs"),
        ({"until": "done"}, "must be best, or like"),
        ({"until": "best"}, "needs cells that compete"),
        ({"until": "best", "x": [0, 1], "keep_runs": False}, "needs keep_runs=true"),
        ({"until": "x=0 vs x=2", "x": [0, 1]}, "x=2, which is not on that axis"),
        ({"until": "y=0 vs y=1", "x": [0, 1]}, "unknown axis in until 'y'"),
        ({"until": "x=0 vs x=0.0", "x": [0, 1]}, "are the same"),
        ({"sem": 0.1, "stop_on": "steps"}, "one value a run"),
        ({"stop_on": "value"}, "no effect without sem or until"),
    ],
)
def test_a_bad_rule_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        geopool.sweep(**{"model": NOISE, "runs": 200} | keys)


def test_a_saved_difference_is_drawn_about_zero_with_its_doubts(tmp_path, capsys):
    ds = geopool.sweep(model=DRAWS, trial="1..9", shift="0..2:0.25", shape=["normal", "skewed"])
    ds["score"] = ds.score.where(ds["shape"] == "skewed", ds.score + 0.7 * (ds["shift"] - 0.75))
    ds.to_netcdf(tmp_path / "a.nc")
    words = ["compare", str(tmp_path / "a.nc"), "shape=normal", "vs", "shape=skewed"]
    for _ in range(2):
        assert main([*words, f"out={tmp_path / 'd.nc'}"]) == 0
    assert main([*words, "level=0.9", f"out={tmp_path / 'd.nc'}"]) == 2
    for command in ("plot", "report", "export"):
        assert main([command, str(tmp_path / "d.nc")]) == 0

    found = xr.load_dataset(tmp_path / "d.nc")
    assert 0 < found.settled.sum() < found.settled.size
    found["relative"] = found.difference / (1 + found["second"] ** 2)
    ds["gain"] = ds.score.sel(shape="normal", drop=True) - ds.score.sel(shape="skewed", drop=True)
    for result, measure in [(found, None), (found, "relative"), (ds, "gain")]:
        axes = geopool.plot(result, measure=measure).axes[0]
        mesh, zero = axes.collections
        assert mesh.norm.vmin == -mesh.norm.vmax
        assert isinstance(zero, ContourSet) and zero.levels.tolist() == [0]
    (crosses,) = geopool.plot(found).axes[0].lines
    assert len(crosses.get_xdata()) == (~found.settled).sum()
