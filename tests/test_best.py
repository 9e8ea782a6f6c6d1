"""Best cells and Pareto fronts, and the commands that list them."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from made_up import result, saved, valley
from scipy import stats

import geopool
from geopool import InputError, best_cells, pareto_front
from geopool.analysis import cells
from geopool.cli import summary
from geopool.cli.main import main


def test_each_bias_has_its_own_best_cell():
    found = best_cells(valley())
    assert found.best.sum(["c", "epsilon"]).values.tolist() == [1, 1]
    assert found.best.sel(bias=0.1, c=0.2, epsilon=2) and found.best.sel(bias=0.3, c=0.6, epsilon=2)
    assert float(found.behind.sel(bias=0.3, c=0.1, epsilon=1)) == pytest.approx(10 + 3)
    assert int(best_cells(valley(), by=[]).best.sum()) == 1
    assert int(best_cells(valley(), by="epsilon").best.sum()) == 9
    assert best_cells(valley(), better="high").best.sel(bias=0.1, c=1, epsilon=0)


def test_without_skew_a_tie_is_a_paired_t_test_with_bonferroni():
    rng = np.random.default_rng(1)
    half = rng.normal(size=(40, 10))
    runs = np.hstack([half, -half]) + np.linspace(0, 2, 40)[:, None]
    found = best_cells(result({"c": np.arange(40)}, brier=runs))
    chance = stats.ttest_rel(runs[1:], runs[:1], axis=1, alternative="greater").pvalue
    assert found.tied.values[1:].tolist() == (chance > 0.05 / 39).tolist()
    assert 5 < found.tied.sum() < 35


def test_pairing_tells_apart_what_summaries_cannot():
    paired, unpaired = best_cells(valley()), best_cells(valley(keep_runs=False))
    assert (paired.attrs["method"], unpaired.attrs["method"]) == ("paired", "unpaired")
    assert (paired.tied <= unpaired.tied).all() and 5 * paired.tied.sum() < unpaired.tied.sum()


@pytest.mark.parametrize("keep_runs", [True, False])
@pytest.mark.parametrize("block", [1, 70, 1000, 3000])
@pytest.mark.parametrize("by", [None, ["epsilon"]])
def test_the_size_of_a_block_changes_nothing(monkeypatch, capsys, tmp_path, keep_runs, block, by):
    path = saved(valley(keep_runs).isel(c=slice(0, None, 2), epsilon=[8, 7, 0]), tmp_path / "r.nc")
    whole = best_cells(path, by=by)
    main(["best", path])
    table = capsys.readouterr().out
    monkeypatch.setattr(cells, "BLOCK", block // 3)
    xr.testing.assert_allclose(best_cells(path, by=by), whole)
    main(["best", path])
    assert capsys.readouterr().out == table


def test_a_file_is_not_loaded_whole(monkeypatch, tmp_path, capsys):
    runs = np.random.default_rng(0).normal(size=(4, 25, 20, 1000))
    coords = {"bias": np.arange(4), "c": np.arange(25), "epsilon": np.arange(20)}
    path = saved(result(coords, brier=runs), tmp_path / "r.nc")
    monkeypatch.setattr(cells, "BLOCK", 2**14)

    def work():
        summary.show(path)
        geopool.compare(path, {"bias": 0}, {"bias": 1})

    work()  # Imports take memory too.
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < runs.nbytes / 5


def test_rounding_is_a_tie_and_nan_and_infinity_never_are():
    runs = np.array([np.nan, 1 + 1e-7, 1, np.inf, 1.001])[:, None] * np.ones(5)
    found = best_cells(result({"c": np.arange(5)}, precision="float32", brier=runs))
    assert found.best.values.tolist() == [False, False, True, False, False]
    assert found.tied.values.tolist() == [False, True, True, False, False]
    assert not best_cells(result({"c": [0, 1]}, brier=[np.nan, np.nan])).best.any()


def test_one_run_rules_out_nothing_and_no_chance_leaves_no_doubt():
    assert best_cells(result({"c": [0, 1]}, brier=[[1], [9]])).tied.all()
    assert best_cells(result({"c": [0, 1]}, brier=[1, 1.001])).tied.values.tolist() == [True, False]


def test_some_of_the_runs_are_judged_by_their_own_means():
    ds = result({"c": [0, 1]}, brier=[[1, 2, 90], [3, 5, 4]])
    assert best_cells(ds).best.sel(c=1) and best_cells(ds, run=[0, 1]).best.sel(c=0)


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 3, np.inf, np.nan])] * 2), min_size=1))
def test_the_front_is_what_nothing_dominates(points):
    x, y = np.array(points, float).T
    ds = result({"c": np.arange(len(x))}, brier=x, speed=y)
    beaten = [((x <= a) & (y <= b) & ((x < a) | (y < b))).any() for a, b in points]
    expected = ~np.array(beaten) & ~np.isnan(x + y)
    assert pareto_front(ds, ["brier", "speed"]).front.values.tolist() == expected.tolist()


def test_a_front_for_each_group_with_either_end_better():
    front = pareto_front(valley(), ["brier", "speed"]).front
    assert front.sel(epsilon=2).sum("c").values.tolist() == [7, 3] and front.sum() == 10
    ds = result({"c": [0, 1, 2]}, brier=[1, 2, 3], speed=[1, 2, 3])
    assert pareto_front(ds, ["brier", "speed"], better=["low", "high"]).front.all()


def test_the_front_keeps_what_the_runs_cannot_rule_out():
    rng = np.random.default_rng(0)
    half = rng.normal(size=(2, 5, 15))
    noise = np.concatenate([half, -half], axis=-1)
    means = np.array([[0, 0.1, 5, 5, 0], [0, 0.1, 0.1, 5, 5]])[..., None]
    brier, speed = means + noise
    brier[4] = brier[0]  # Equal in every run, and clearly worse in speed.
    found = pareto_front(result({"c": np.arange(5)}, brier=brier, speed=speed), ["brier", "speed"])
    assert found.front.values.tolist() == [True, False, False, False, False]
    assert found.tied.values.tolist() == [True, True, True, False, False]


@pytest.mark.parametrize("block", [40, 2**20])
def test_the_fronts_ties_are_paired_t_tests_against_its_cells(monkeypatch, block):
    monkeypatch.setattr(cells, "BLOCK", block)
    rng = np.random.default_rng(2)
    half = rng.normal(size=(2, 2, 30, 10))
    runs = np.concatenate([half, -half], axis=-1) + 4 * rng.random((2, 2, 30, 1))
    ds = result({"bias": [0, 1], "c": np.arange(30)}, brier=runs[0], speed=runs[1])
    found = pareto_front(ds, ["brier", "speed"])
    chance = stats.ttest_1samp(runs[:, :, :, None] - runs[:, :, None], 0, -1, alternative="greater")
    beaten = (chance.pvalue < 0.05 / 29).all(axis=0) & found.front.values[:, None]
    assert found.tied.values.tolist() == (~beaten.any(axis=-1)).tolist()
    assert found.front.sum() < found.tied.sum() < 50


@pytest.mark.parametrize("keep_runs", [True, False])
def test_cells_that_differ_only_in_an_ignored_key_are_ranked_once(tmp_path, capsys, keep_runs):
    runs = np.random.default_rng(0).normal(size=(2, 4, 20)) + 0.6
    runs[0] = runs[0, 0] - 1
    coords = {"update": ["bayes", "expl"], "c": [0, 1, 2, 3]}
    ds = result(coords, keep_runs=keep_runs, brier=runs, speed=runs)
    ds.attrs["ignored"] = '[{"where": {"update": "bayes"}, "keys": ["c"]}]'
    distinct = result({"c": np.arange(5)}, keep_runs=keep_runs, brier=runs.reshape(8, -1)[3:])
    found = best_cells(ds)
    np.testing.assert_allclose(found.margin.sel(update="expl"), best_cells(distinct).margin[1:])
    assert found["repeat"].sum() == 3 and found.best.sum() == 1
    assert pareto_front(ds, ["brier", "speed"]).front.sum() == 1
    assert best_cells(ds, c=[2, 3])["repeat"].values.tolist() == [[False, True], [False, False]]
    assert best_cells(ds, by="c").best.sel(update="bayes").all()

    assert main(["best", saved(ds, tmp_path / "r.nc"), "c=[2,3]"]) == 0
    rows = capsys.readouterr().out.splitlines()[2:-1]
    assert len(rows) == 3 and rows[0].split()[:2] == ["bayes", "any"] and rows[0].endswith("of 2")


def test_a_key_that_an_edit_gives_a_cost_is_ranked_again():
    ds = result({"c": [2, 1]}, brier=[[1, 2, 3]] * 2)
    ds.attrs["ignored"] = '[{"where": {}, "keys": ["c"]}]'
    assert best_cells(ds).best.sel(c=2) and best_cells(ds.assign(brier=ds.brier + ds.c)).best[1]


def test_cells_with_no_value_are_no_rivals(capsys):
    runs = np.random.default_rng(0).normal(size=(2, 3, 9))
    runs[0], runs[1, 0] = np.nan, np.nan
    ds = result({"bias": [0, 1], "c": [0, 1, 2]}, brier=runs)
    np.testing.assert_allclose(best_cells(ds).margin[1, 1:], best_cells(ds, c=[1, 2]).margin[1])
    summary.show(ds)
    _, _, row, _, note = capsys.readouterr().out.splitlines()
    assert row.split()[0] == "1" and row.endswith("of 1") and "no value" in note


@pytest.mark.parametrize("keep_runs", [True, False])
def test_the_summary_tells_of_an_output_with_a_notice(capsys, keep_runs):
    def printed(lost):
        ds = result({"c": [0, 1]}, keep_runs=keep_runs, brier=np.eye(2, 4), lost=lost)
        ds.lost_mean.attrs["notice"] = "all was lost"
        summary.show(ds)
        return capsys.readouterr().out.splitlines()[-1]

    assert printed([[0, 1, 1, 0]] * 2) == "In 2 of 4 runs, all was lost."
    assert printed([[0, 0, 0, 1], [1, 1, 0, 1]]).startswith(
        "In 3 of 4 runs, all was lost. That is at c=1"
    )
    assert "lost" not in printed(np.zeros((2, 4)))


def test_the_tables(tmp_path, capsys):
    path = saved(valley(keep_runs=False), tmp_path / "r.nc")
    summary.show(path)
    title, _, first, second, note = capsys.readouterr().out.splitlines()
    assert title.startswith("Lowest brier for each bias") and "unpaired" in note
    assert first.split()[:4] == ["0.1", "0.2", "2", "20.00"]
    assert second.split()[:4] == ["0.3", "0.6", "2", "40.00"]
    assert main(["best", path, "measure=[brier,speed]", "bias=0.3", "rows=2"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines[2:]] == ["0.6", "0.5", "...", "Tied:"]
    summary.show(result({"wait": [1, 2]}, better=None, chance=[0.25, 0.5]))
    assert capsys.readouterr().out.split()[-4:] == ["1", "0.25", "2", "0.5"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"c": 0.25}, r"c=0.25 is not in the result, which has c=\[0,0.1,0.2,"),
        ({"c": "much"}, "c=much is not in the result"),
        ({"c": [0, "0.0"]}, "more than once"),
        ({"epsilom": 1}, "Did you mean 'epsilon'"),
        ({"measure": "gap"}, "Choose from: brier, speed"),
        ({"by": "run"}, "Choose from: bias, c, epsilon"),
        ({"level": 95}, "level must be"),
        ({"run": 3}, "one run has no mean"),
    ],
)
def test_bad_keys_list_what_there_is(keys, message):
    with pytest.raises(InputError, match=message):
        best_cells(valley(), **keys)


def test_coordinates_as_people_type_them():
    coords = {"c": [0, 1 / 3, 1], "bias": ["0.3", "prior"], "level": [1, 2]}
    ds = result(coords, brier=np.arange(12).reshape(3, 2, 2))
    assert float(best_cells(ds, c="0.3333333", bias=".30", **{"at.level": "2"}).brier) == 5
    assert best_cells(ds, c="0..1").c.values.tolist() == [0, 1]


@pytest.mark.parametrize("command", ["best", "plot", "replay", "report", "export"])
def test_what_is_not_a_finished_result_is_refused(tmp_path, capsys, command):
    (tmp_path / "notes.nc").write_text("a,b\n")
    xr.Dataset({"rain": 1}).to_netcdf(tmp_path / "weather.nc")
    (tmp_path / "begun.nc.checkpoint").mkdir()
    before = set(tmp_path.iterdir())
    for name, cause in [("notes", "notes.nc"), ("weather", "not a geopool"), ("begun", "finished")]:
        assert main([command, str(tmp_path / f"{name}.nc")]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert cause in line
    assert set(tmp_path.iterdir()) == before


def test_reading_a_result_needs_no_jax(tmp_path):
    path = saved(valley(), tmp_path / "r.nc")
    program = f"""
import sys
from geopool.cli import main, summary
summary.show({path!r})
assert not {{"matplotlib", "plotly", "scipy.stats"}} & set(sys.modules)
for words in ("best", "plot", "compare c=0 vs c=1", "export", "report"):
    command, *keys = words.split()
    assert main.main([command, {path!r}, *keys]) == 0
assert "jax" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
