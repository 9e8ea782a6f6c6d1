"""Conclusions, tables and figures from a table of settings."""

import numpy as np
import pandas as pd
import pytest
from made_up import at_points, saved
from matplotlib.collections import PathCollection

from geopool import InputError, best_cells, compare, export, pareto_front, plot, sweep
from geopool.analysis import cells
from geopool.analysis.command import undescribed
from geopool.cli.main import main

TABLE = {
    "bias": [0.3, 0.1, 0.3, 0.3, 0.1, 0.3, 0.9],
    "update": ["expl", "expl", "bayes", "expl", "expl", "bayes", "expl"],
    "c": [0.5, 0.5, 0.5, 1, 1, 1, 1],
}
MEANS = np.array([4, 1, 3, 5, 2, 3, 7])


def table(**options):
    """Points 2 and 5 are the same, since Bayes ignores c."""
    runs = 10 * MEANS[:, None] + np.array([-1, 0, 1])
    ignored = [{"where": {"update": "bayes"}, "keys": ["c"]}]
    return at_points(TABLE, ignored=ignored, brier=runs, speed=100 - runs, **options)


def sampled(count, **axes):
    rng = np.random.default_rng(0)
    keys = {"c": rng.random(count), "epsilon": rng.random(count)}
    keys |= {"bias": rng.choice([0.1, 0.3, 0.5], count), "pool": rng.choice(["a", "b"], count)}
    brier, speed = rng.normal(size=(2, count, *map(len, axes.values()), 8))
    return at_points(keys, axes, brier=(brier.T + 5 * keys["c"]).T, speed=speed)


def test_points_compete_where_their_problem_is_the_same():
    found = best_cells(table())
    assert found.point[found.best].values.tolist() == [1, 2, 6]
    assert found.point[found["repeat"]].values.tolist() == [5]
    assert best_cells(table(), by=[]).best.argmax("point") == 1
    assert np.flatnonzero(best_cells(table(), by="c").best).tolist() == [1, 4]


@pytest.mark.parametrize("block", [50, 2**20])
def test_each_group_of_points_is_judged_as_it_would_be_alone(monkeypatch, block):
    ds = sampled(40, agents=[5, 9], alpha=[1, 2])
    alone = [
        (best_cells(ds, bias=x), pareto_front(ds, ["brier", "speed"], bias=x)) for x in (0.1, 0.5)
    ]
    monkeypatch.setattr(cells, "BLOCK", block)
    together = best_cells(ds), pareto_front(ds, ["brier", "speed"])
    for best, front in alone:
        np.testing.assert_allclose(together[0].margin.sel(point=best.point), best.margin)
        assert together[1].tied.sel(point=front.point).equals(front.tied)
        assert together[1].front.sel(point=front.point).equals(front.front)


def test_a_points_key_that_one_value_of_an_axis_ignores():
    ignored = [{"where": {"update": "bayes"}, "keys": ["c"]}]
    keys, axes = {"c": [0, 1, 2], "epsilon": [1, 1, 2]}, {"update": ["bayes", "expl"]}
    found = best_cells(at_points(keys, axes, ignored=ignored, brier=[[1, 2], [1, 3], [4, 5]]))
    assert np.argwhere(found["repeat"].values).tolist() == [[1, 0]]


def test_picking_points():
    assert cells.select(table(), {"c": "1", "bias": [0.1, 0.3]}).point.values.tolist() == [3, 4, 5]
    assert cells.select(table(), {"point": "3", "c": 1}).brier.dims == ("run",)
    with pytest.raises(InputError, match=r"no point of the result has bias=0\.9 update=bayes"):
        cells.select(table(), {"bias": 0.9, "update": "bayes"})
    with pytest.raises(InputError, match=r"which has c=\[0.5,1\]"):
        cells.select(table(), {"c": 2})


def test_the_table_shows_each_points_keys(tmp_path, capsys):
    assert main(["best", saved(table(), tmp_path / "r.nc")]) == 0
    title, header, *rows, _ = capsys.readouterr().out.splitlines()
    assert "for each bias" in title and header.split()[:4] == ["point", "bias", "update", "c"]
    assert [row.split()[0] for row in rows] == ["2", "0", "3", "1", "4", "6"]
    assert rows[0].split()[:4] == ["2", "0.3", "bayes", "any"] and rows[0].endswith("0 of 2")


def test_two_points_are_named_by_how_they_differ():
    found = compare(table(), {"point": 0}, {"point": 3})
    assert found.difference == -10 and found.attrs["second"] == "point=3 c=1"


def test_two_settings_pair_their_points_by_the_other_keys():
    found = compare(table(), {"update": "expl", "c": 0.5}, {"c": 1})
    assert found.bias.values.tolist() == [0.3, 0.1] and (found.difference == -10).all()
    found = compare(table(), {"update": "bayes"}, {"update": "expl"})
    assert found.c.values.tolist() == [0.5, 1] and found.difference.values.tolist() == [-10, -20]
    with pytest.raises(InputError, match="no two points differ only in pool"):
        compare(sampled(9), {"pool": "a"}, {"pool": "b"})


def test_an_export_has_a_column_for_each_key(tmp_path):
    export(table(), tmp_path / "a.csv", "brier", summary=True)
    found = pd.read_csv(tmp_path / "a.csv")
    assert found[[*TABLE]].to_dict("list") == TABLE and (found.brier_mean == 10 * MEANS).all()
    assert export(table(), tmp_path / "b.csv", "brier", point=3) == [
        "point",
        *TABLE,
        "run",
        "brier",
    ]


def test_an_export_is_not_named_like_the_table_of_points(tmp_path):
    ds = table().assign_attrs(config='{"points": "/elsewhere/design.csv"}')
    assert main(["export", saved(ds, tmp_path / "design.nc")]) == 0
    assert [path.name for path in tmp_path.glob("*.csv")] == ["design-results.csv"]


def test_a_few_points_are_rows_with_their_settings():
    (axes,) = plot(table(), bias=0.3).axes
    assert axes.get_yticklabels()[1].get_text() == "update=bayes c=0.5"
    np.testing.assert_array_equal(axes.lines[0].get_xdata(), [40, 30, 50, 30])


def test_many_points_are_dots_against_each_key():
    ds = sampled(200)
    figure = plot(ds)
    assert [axes.get_xlabel() for axes in figure.axes] == ["c", "epsilon", "bias", "pool"]
    (dots,) = figure.axes[1].findobj(PathCollection)
    np.testing.assert_allclose(dots.get_offsets().T, [ds.epsilon, ds.brier_mean])
    (dots,) = plot(ds, x="c", y="epsilon").axes[0].findobj(PathCollection)
    np.testing.assert_allclose(dots.get_array(), ds.brier_mean)


def test_points_that_differ_in_one_key_are_a_line_along_it():
    ds = at_points({"c": [1, 0, 2], "agents": [5] * 3}, keep_runs=False, brier=np.eye(3))
    (axes,) = plot(ds).axes
    assert axes.get_xlabel() == "c" and axes.lines[0].get_xdata().tolist() == [0, 1, 2]


@pytest.mark.usefixtures("unchecked")
def test_a_real_table_of_settings():
    rows = pd.DataFrame({name: values[:6] for name, values in TABLE.items()})
    ds = sweep(points=rows, agents=3, rounds=5, runs=4)
    found = best_cells(ds)
    assert found.attrs["by"] == "bias" and found.point[found["repeat"]].values.tolist() == [5]
    assert undescribed(ds) == [] and "point" in undescribed(ds.isel(point=[1, 2]))


def test_each_problem_has_a_panel_for_its_front():
    figure = plot(sampled(30), measure=["brier", "speed"], hue="pool")
    assert sorted(axes.get_title() for axes in figure.axes) == [f"bias = 0.{n}" for n in (1, 3, 5)]
