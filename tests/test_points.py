"""Work known by its points: tables, wider axes, ignored keys, unfinished sweeps and combining."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import assert_same_bits
from hypothesis import given, settings
from hypothesis import strategies as st
from sweep_models import CELLS, KEYS, NOISE, computed, noise
from test_checkpoints import interrupt, merge, work_of

import geopool
from geopool.cli.main import main
from geopool.keys import Key, Number
from geopool.models import Kernel, Model, Output

TABLE = {"size": [2, 3, 2, 3, 2], "x": [0.5, 0.5, 0.25, 1, 0]}
TINY = {"agents": 4, "rounds": 10, "runs": 3}


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setattr("geopool.sweeps.run.AHEAD", 0)
    return tmp_path / "a.nc"


def assert_noise(ds):
    expected = noise(ds.x, ds.y, ds["size"], ds.run).transpose(*ds.value.dims)
    np.testing.assert_allclose(ds.value, expected, rtol=1e-14)
    np.testing.assert_allclose(ds.value_mean, expected.mean("run"), rtol=1e-14)


def ignoring(job):
    """The noise model, in which a size of 2 has no use for y, nor a size of 3 for shade."""
    if job.values["size"] == 3:
        return replace(NOISE.build(job), ignores={"shade": "with size=3"})
    kernel = NOISE.build(job)

    def compute(batch):
        return kernel.compute(batch._replace(numbers=batch.numbers | {"y": 0 * batch.numbers["y"]}))

    return replace(kernel, compute=compute, ignores={"y": "with size=2"})


IGNORING = replace(NOISE, keys=(*NOISE.keys, Key("shade", 0, Number(), "")), build=ignoring)


def cycling(job):
    """Runs take five cases in turn, but a last, partial cycle counts down from its end."""
    whole = job.values["runs"] // 5 * 5

    def compute(batch):
        computed.append(int(batch.live.sum()))
        case = np.where(batch.runs < whole, batch.runs % 5, 4 - batch.runs % 5)
        return {"case": batch.numbers["x"][:, None] + case}

    return Kernel(compute, {"case": Output("", better="low")}, random=True, lanes=6, cycle=5)


CYCLING = Model("cycling", "", NOISE.keys[:1], cycling)


@pytest.mark.parametrize("lanes", [1, 4, 1000])
def test_points_lie_along_one_dimension_and_cross_with_axes(out, lanes):
    keys = {"model": NOISE, "y": [1, 2], "runs": 3, "lanes": lanes}
    ds = geopool.sweep(points=pd.DataFrame(TABLE), **keys)
    assert ds.value.dims == ("point", "y", "run") and ds.x.values.tolist() == TABLE["x"]
    assert_noise(ds)
    xr.testing.assert_identical(geopool.sweep(**json.loads(ds.config) | {"model": NOISE}), ds)
    geopool.sweep(points=TABLE, **keys, out=out)
    assert_same_bits(out, ds)


@pytest.mark.parametrize(
    "text",
    [
        "size,x\n2,0.5\n3,0.5\n2,0.25\n3,1\n2,0\n",
        "\ufeffMy study\r\n\r\nsize;x\r\n2;0,5\r\n3;50%\r\n2;1/4\r\n3,0;1\r\n2;0\r\n",
        ",size,x\n0,,0.5\n1,3,0.5\n2,NA,0.25\n3,3,1\n4,2,\n",
        "Size, X \n2,0.5\n3,0.5\n2,0.25\n3,1\n2,0\n",
    ],
)
def test_a_file_of_points_as_people_save_it(tmp_path, text):
    (tmp_path / "points.csv").write_text(text, "utf-8")
    found = geopool.sweep(model=NOISE, points=tmp_path / "points.csv", runs=2)
    xr.testing.assert_identical(found, geopool.sweep(model=NOISE, points=TABLE, runs=2))


def test_data_arrays_along_one_dimension_are_points():
    table = xr.Dataset({name: ("trial", values) for name, values in TABLE.items()})
    ds = geopool.sweep(model=NOISE, size=table["size"], x=table.x, runs=2)
    xr.testing.assert_identical(ds, geopool.sweep(model=NOISE, points=TABLE, runs=2))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"points": {"x": [1, 1]}}, "points 0 and 1 are the same"),
        ({"points": {"xs": [1]}}, "unknown column of points 'xs'. Did you mean 'x'"),
        ({"points": {"size": [1, 0]}}, "point 1: size must be a whole number at least 1"),
        ({"points": {"seed": [1, 2]}}, "seed cannot be a column of points"),
        ({"points": {"x": [1], "y": [1, 2]}}, "columns of one length"),
        ({"points": {"x": []}}, "columns of one length"),
        ({"points": {"x": [1, 2]}, "x": 3}, "x is set in every row of points"),
        ({"points": {"x": [1, None]}, "x": [3, 4]}, "cannot also be an axis"),
        ({"points": [1, 2]}, "points must be one file"),
        ({"x": "0.1..0.9"}, "x=0.1..0.9 needs a step, as in 0.1..0.9:0.2"),
        ({"model": IGNORING, "y": 1}, "y has no effect with size=2: leave it out"),
        ({"model": IGNORING, "y": [0, 1]}, "y cannot be an axis: it has no effect with size=2"),
        ({"model": "bus", "runs": 9}, "runs has no effect where nothing is random"),
    ],
)
def test_bad_points_and_unread_keys_are_refused(keys, message):
    with pytest.raises(geopool.InputError, match=message):
        geopool.sweep(**{"model": NOISE} | keys)


@pytest.mark.usefixtures("unchecked")
@pytest.mark.thorough
def test_the_communitys_points_are_the_cells_of_a_grid():
    grid = geopool.sweep(**TINY, bias=[0.3, "even"], update=["bayes", "expl"], c=[0.5, 1])
    rows = {"bias": [0.3, "even", 0.3], "update": ["bayes", "expl", "expl"], "c": [None, 1, 0.5]}
    ds = geopool.sweep(**TINY, points=rows)
    cells = {"bias": ds.bias, "update": ds["update"], "c": ds.c.clip(0.5)}
    np.testing.assert_allclose(ds.brier, grid.brier.sel(cells), rtol=1e-5)
    assert geopool.replay(ds, point=1, run=2).check.startswith("Checked")
    assert geopool.replay(ds, update="bayes").check.startswith("Checked")


@pytest.mark.parametrize("keep_runs", [True, False])
def test_cells_that_differ_in_an_ignored_key_are_computed_once(out, keep_runs):
    keys = {"model": IGNORING, "shade": [0, 1], "keep_runs": keep_runs}
    assert work_of(**keys) == work_of(**keys, out=out) == (2 * 5 + 15) * 10
    ds = xr.load_dataset(out)
    expected = noise(ds.x, ds.y * (ds["size"] == 3), ds["size"], xr.DataArray(range(10), dims="n"))
    assert abs(ds.value_mean - expected.mean("n")).max() < 1e-10
    assert {"where": {"size": 3}, "keys": ["shade"]} in json.loads(ds.ignored)


def test_rows_that_differ_in_an_ignored_choice_share_a_job():
    computed.clear()
    rows = {"size": [3, 3, 3, 2], "shade": [0, 1, 2, 1], "x": [0, 1, 0, 0]}
    assert_noise(geopool.sweep(model=IGNORING, points=rows, runs=2))
    assert sum(computed) == 3 * 2


@pytest.mark.parametrize("keep_runs", [True, False])
@pytest.mark.parametrize("checkpoint", [True, False])
def test_wider_axes_compute_only_the_new_cells_and_keep_the_old_bits(out, keep_runs, checkpoint):
    keys = {"out": out, "keep_runs": keep_runs, "checkpoint": checkpoint}
    old = geopool.sweep(**KEYS | {"size": 3, "y": [5, 1]}, **keys)
    assert work_of(**keys) == (CELLS - 10) * 10
    new = xr.load_dataset(out)
    xr.testing.assert_equal(new.sel(size=3, y=[5, 1]), old)
    xr.testing.assert_allclose(new, geopool.sweep(**KEYS, keep_runs=keep_runs), rtol=1e-10)
    assert work_of(**keys, size=[2, 3, 4], runs=12) == 45 * 12 - CELLS * 10
    assert list(out.parent.iterdir()) == [out]
    with pytest.raises(geopool.InputError, match="differs in size"):
        work_of(**keys, runs=12)


def test_new_cells_fill_their_batches(out):
    keys = {"model": NOISE, "y": "1..20", "runs": 4, "lanes": 40, "out": out}
    geopool.sweep(**keys, x="1..30")
    computed.clear()
    assert_noise(geopool.sweep(**keys | {"y": "1..21"}, x="1..30"))
    assert computed == [30] * 4


def test_an_unfinished_sweep_can_be_widened_and_sharded(out):
    work_of(out=out, y=[2], runs=4)
    done = interrupt(out, 100, y=[2, 5], runs=10)
    assert sum(work_of(out=out, shard=f"{n}/3") for n in (3, 1, 2)) == CELLS * 10 - done
    merge(out)
    assert_same_bits(out, geopool.sweep(**KEYS))


@pytest.mark.parametrize("opened", [geopool.open_result, xr.open_dataset])
def test_a_result_that_is_still_open_does_not_stand_in_for_its_successor(out, opened):
    first = geopool.sweep(**KEYS, out=out)
    with opened(out) as held:
        assert geopool.sweep(**KEYS | {"runs": 12}, out=out).sizes["run"] == 12
        other = geopool.sweep(**KEYS, seed=1, out=out, overwrite=True)
        xr.testing.assert_equal(other, geopool.sweep(**KEYS, seed=1))
        xr.testing.assert_equal(held, first)


@settings(max_examples=12)
@given(st.lists(st.tuples(st.sets(st.integers(0, 5), min_size=1), st.integers(0, 4)), max_size=4))
def test_no_run_is_computed_twice_however_a_table_grows(tmp_path_factory, steps):
    out, rows, runs = tmp_path_factory.mktemp("grown") / "a.nc", [9], 1
    computed.clear()
    for more, extra in [((), 0), *steps]:
        rows, runs = [*{*more} - {*rows}, *rows], runs + extra
        table = {"x": rows, "y": [x % 2 for x in rows], "size": [2 + x % 3 for x in rows]}
        assert_noise(geopool.sweep(model=NOISE, points=table, runs=runs, lanes=3, out=out))
    assert sum(computed) == len(rows) * runs


@pytest.mark.parametrize("keep_runs", [True, False])
def test_more_runs_redo_a_partial_cycle(out, keep_runs):
    keys = {"model": CYCLING, "x": [0, 10], "keep_runs": keep_runs}
    geopool.sweep(**keys, runs=7, out=out)
    computed.clear()
    found = geopool.sweep(**keys, runs=13, out=out)
    assert sum(computed) == 2 * (8 if keep_runs else 13)
    xr.testing.assert_allclose(found, geopool.sweep(**keys, runs=13))


def test_a_blank_may_stand_beside_the_default_that_it_means():
    ds = geopool.sweep(**TINY, points={"update": [None, "expl"], "c": [0.1, 1]})
    np.testing.assert_allclose(ds.brier, geopool.sweep(**TINY, c=[0.1, 1]).brier, rtol=1e-5)


def test_an_output_with_blanks_is_summarised_over_its_values(out):
    def build(_):
        def compute(batch):
            return {"odd": np.where(batch.runs % 2, batch.runs, np.nan)[None]}

        return Kernel(compute, {"odd": Output("", blanks=True)}, random=True, lanes=3)

    for keep_runs in (True, False):
        keys = {"model": Model("odd", "", (), build), "keep_runs": keep_runs, "overwrite": True}
        ds = [geopool.sweep(**keys, runs=runs, out=out) for runs in (1, 4, 600)][-1]
        assert (ds.odd_runs, ds.odd_mean) == (300, pytest.approx(300))
        assert ds.odd_sem == pytest.approx(np.arange(1, 600, 2).std(ddof=1) / 300**0.5)


@pytest.mark.parametrize("keep_runs", [True, False])
def test_an_unfinished_sweep_shows_the_runs_so_far(out, capsys, keep_runs):
    interrupt(out, CELLS * 100 // 5, runs=100, keep_runs=keep_runs)
    cells = geopool.best_cells(out)
    assert 16 <= cells.attrs["runs"] <= 20 and "Unfinished" in cells.attrs["unfinished"]
    if keep_runs:
        expected = geopool.sweep(**KEYS | {"runs": cells.attrs["runs"]})
        xr.testing.assert_equal(cells.value_mean, expected.value_mean)
    for command in ("best", "plot", "report"):
        assert main([command, str(out)]) == 0
    assert "Unfinished" in capsys.readouterr().out
    assert "Unfinished" in out.with_name("a-unfinished.html").read_text()


def test_one_shard_of_a_sweep_shows_its_own_runs(out):
    keys = {"out": out, "size": 2, "runs": 9}
    work_of(**keys, shard="2/3")
    ds = geopool.sweeps.destination.so_far(out)
    assert ds.run.values.tolist() == [1, 4, 7]
    assert_noise(ds)


def test_an_unfinished_sweep_shows_only_whole_cycles(out):
    keys = {"model": CYCLING, "x": [0, 10], "runs": 30, "out": out}
    geopool.sweep(**keys, shard="1/10")
    with pytest.raises(geopool.InputError, match="is not finished"):
        geopool.best_cells(out)
    for n in (2, 3, 4):
        geopool.sweep(**keys, shard=f"{n}/10")
    assert geopool.best_cells(out).case_mean.values.tolist() == [2, 12]


def test_the_winner_of_a_race_keeps_its_result_and_the_loser_its_work(out):
    lost = interrupt(out, 100, seed=1)
    geopool.sweep(**KEYS).to_netcdf(out)
    assert work_of(out=out) == 0
    assert work_of(out=out, runs=11) == CELLS
    with pytest.raises(geopool.InputError, match="differs in seed"):
        work_of(out=out, seed=1)
    assert work_of(out=out, seed=1, overwrite=True) == CELLS * 10 - lost


@pytest.mark.parametrize("keep_runs", [True, False])
@pytest.mark.parametrize(
    "parts", [[{"y": [5, 1]}, {"y": [2, 5]}], [{"size": 3}, {"size": 2}], [{"runs": 4}, {}]]
)
def test_combined_results_are_the_whole_sweep(out, parts, keep_runs):
    keys = KEYS | {"keep_runs": keep_runs}
    ds = geopool.combine(*(geopool.sweep(**keys | part) for part in parts), out=out)
    expected = geopool.sweep(**keys)
    xr.testing.assert_allclose(ds, expected, rtol=1e-12)
    assert json.loads(ds.config) == json.loads(expected.config)
    assert len(json.loads(ds.combined)) == 2
    assert work_of(out=out, keep_runs=keep_runs, runs=11) == CELLS


def test_tables_combine_end_to_end():
    frame = pd.DataFrame(TABLE)
    a, b, whole = (geopool.sweep(model=NOISE, points=x) for x in (frame[:3], frame[2:], frame))
    xr.testing.assert_equal(geopool.combine(a, b), whole)


def test_the_command_combines_rules_that_read_different_keys(out, capsys):
    a, b = (str(out.with_name(name)) for name in ("bayes.nc", "expl.nc"))
    geopool.sweep(**TINY, update="bayes", out=a)
    geopool.sweep(**TINY, c=[0.5, 1], out=b)
    assert main(["combine", a, b, f"out={out}"]) == 0
    assert "of 2" in capsys.readouterr().out
    ds = xr.load_dataset(out)
    xr.testing.assert_allclose(ds, geopool.sweep(**json.loads(ds.config)), rtol=1e-5)
    assert geopool.replay(ds, update="expl", c=1).check.startswith("Checked")
    assert main(["combine", a, b, f"out={a}"]) == 2


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"y": 9, "seed": 1}, "it differs in seed"),
        ({"y": 9, "runs": 5}, r"they differ in runs \(result 1 has 10, result 2 has 5\)"),
        ({"y": 9, "x": 7}, "they differ in x and y, and would leave cells empty"),
        ({"y": 9, "keep_runs": False}, "it differs in keep_runs"),
        ({"model": replace(NOISE, build=lambda j: replace(NOISE.build(j), variant="1"))}, "code"),
    ],
)
def test_what_keeps_results_apart_is_named(other, message):
    with pytest.raises(geopool.InputError, match=message):
        geopool.combine(geopool.sweep(**KEYS), geopool.sweep(**KEYS | other))


def test_a_row_of_dashes_is_no_point(tmp_path):
    (path := tmp_path / "points.csv").write_text("x,y\n,-\n1,2\n")
    with pytest.raises(geopool.InputError, match=r"row 2, column 1 \(x\): this row sets no key"):
        geopool.sweep(model=NOISE, points=path)
    path.write_text("x,y\nnull,\n1,2\n")
    assert geopool.sweep(model=NOISE, points=path, runs=1).y.values.tolist() == [0, 2]
