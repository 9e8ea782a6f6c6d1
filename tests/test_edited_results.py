"""Results that users have edited or joined with xarray, and sweeps that are under way."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from made_up import result, saved, valley

import geopool
from geopool.cli.main import main

ONE, OTHER = {"c": 0}, {"c": 1}


def claim(ds, tmp_path, **keys):
    """What a result's report says of its command."""
    geopool.report(ds, tmp_path / "a.html", overwrite=True, **keys)
    return re.search('"claim": "(.*?)"', (tmp_path / "a.html").read_text("utf-8"))[1]


@pytest.mark.parametrize("in_file", [False, True])
def test_everything_comes_from_the_edited_runs(tmp_path, in_file):
    ds = valley().sel(bias=0.1, epsilon=2)
    edited = ds.assign(brier=(ds.brier / 100).drop_attrs())
    edited = saved(edited, tmp_path / "r.nc") if in_file else edited
    before, after = (geopool.compare(x, ONE, OTHER) for x in (ds, edited))
    for name in ("difference", "low", "high"):
        assert after[name].item() == pytest.approx(before[name].item() / 100)
    np.testing.assert_allclose(geopool.best_cells(edited).brier_sem, ds.brier_sem / 100)
    line = geopool.plot(edited).axes[0].lines[0]
    np.testing.assert_allclose(line.get_ydata(), ds.brier_mean / 100)
    geopool.export(edited, tmp_path / "a.csv", summary=True)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "a.csv").brier_mean, ds.brier_mean / 100)


def test_a_new_variable_is_a_measure():
    ds = valley()
    found = geopool.best_cells(ds.assign(gain=-ds.brier, price=2 * ds.c), "gain", better="high")
    xr.testing.assert_equal(found.tied, geopool.best_cells(ds).tied)


def test_joined_runs_have_their_own_means():
    parts = [result({"c": [0, 1]}, brier=runs) for runs in ([[1, 2], [3, 4]], [[9, 8], [4, 5]])]
    found = geopool.compare(xr.concat(parts, "run", data_vars="all"), ONE, OTHER)
    assert found.difference == 1 and found.attrs["runs"] == 4


def test_a_median_is_not_given_the_error_of_a_mean():
    with pytest.raises(geopool.InputError, match="brier has lost its runs"):
        geopool.best_cells(valley().median("run", keep_attrs=True))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda ds: xr.concat([ds, ds.assign_coords(bias=[0.5, 0.7])], "bias"), "bias"),
        (lambda ds: xr.concat([ds, ds], "version"), "version"),
        (lambda ds: xr.concat([ds, ds], "run", data_vars="minimal"), "run"),
        (lambda ds: ds.sel(c=0.5, epsilon=[0, 1]), "c, epsilon"),
        (lambda ds: ds.assign_coords(c=2 * ds.c), "c"),
        (lambda ds: ds.assign(speed=ds.speed / 100), "speed"),
    ],
)
def test_the_report_disowns_a_command_that_would_not_make_its_data(tmp_path, change, named):
    assert re.fullmatch(f"This command does not .* in: {named}.", claim(change(valley()), tmp_path))


@pytest.mark.usefixtures("unchecked")
def test_the_report_stands_by_the_command_of_a_real_sweep(tmp_path):
    keys = {"agents": 3, "rounds": 4, "c": "0..1:0.25", "directed": [True, False], "runs": 3}
    ds = geopool.sweep(**keys, network=[[0, 1], [1, 2]], measures=["brier", "camps"])
    assert "does not" not in claim(ds, tmp_path, c=0.5, run=[0, 1])
    other = ds.assign_attrs(config=json.dumps(json.loads(ds.attrs["config"]) | {"agents": 4}))
    assert claim(other, tmp_path).endswith("in: agents.")


def test_an_older_results_command_is_not_promised_to_give_the_same(tmp_path):
    assert "earlier version" in claim(valley().assign_attrs(geopool_format=1), tmp_path)


def test_every_command_says_that_a_sweep_is_unfinished(tmp_path, capsys):
    words, ds = "Unfinished: 30 of 50 runs so far.", valley()
    ds = ds.where(ds.c < 0.75).assign_attrs(unfinished=words)
    path = saved(ds, tmp_path / "r.nc")
    commands = ["best", "best measure=[brier,speed]", "compare c=0 vs c=1", "export", "report"]
    for command, *keys in map(str.split, commands):
        assert main([command, path, *keys]) == 0
        assert words in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "r-unfinished.csv").unfinished.all()
    for keys in ({}, {"epsilon": 1}, {"measure": ["brier", "speed"]}):
        assert geopool.plot(ds, title="Mine", **keys).get_suptitle() == f"Mine\n{words}"
