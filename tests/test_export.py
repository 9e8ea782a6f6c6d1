"""Tidy tables."""

import json

import numpy as np
import pandas as pd
import pytest
from made_up import result, saved, valley
from pyarrow import parquet

from geopool import InputError, export
from geopool.analysis import cells
from geopool.cli.main import main


def read(path):
    return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("block", [80, 2**20])
def test_a_row_for_each_run_as_xarray_would_give(monkeypatch, tmp_path, name, block):
    monkeypatch.setattr(cells, "BLOCK", block)
    ds = valley().isel(c=[0, 3], epsilon=[1, 2, 5])
    export(saved(ds, tmp_path / "r.nc"), tmp_path / name)
    expected = ds[["brier", "speed"]].to_dataframe(ds.brier.dims).reset_index()
    pd.testing.assert_frame_equal(read(tmp_path / name), expected)


@pytest.mark.parametrize(("ds", "keys"), [(valley(), ["summary=true"]), (valley(False), [])])
def test_a_row_for_each_cell(tmp_path, ds, keys):
    path, out = saved(ds, tmp_path / "r.nc"), tmp_path / "a.parquet"
    assert main(["export", path, "bias=0.3", "measure=brier", f"out={out}", *keys]) == 0
    table = read(out)
    assert list(table) == ["bias", "c", "epsilon", "brier_mean", "brier_sem"]
    np.testing.assert_allclose(table.brier_sem, ds.brier_sem.sel(bias=0.3).values.ravel())
    assert json.loads(parquet.read_schema(out).metadata[b"geopool"])["runs"] == 30


def test_one_run_and_the_fixed_keys(tmp_path):
    ds = valley().assign_coords(pool="linear")
    export(ds, tmp_path / "a.csv", run=4, c=0, epsilon=1, fixed=True)
    table = read(tmp_path / "a.csv")
    assert table.brier.tolist() == pytest.approx(ds.brier.sel(run=4, c=0, epsilon=1).values)
    assert table[["pool", "run"]].values.tolist() == [["linear", 4]] * 2


def test_measures_with_dimensions_of_their_own_are_written_on_request(tmp_path):
    ds = result({"c": [0, 1]}, brier=[1, 2]).assign_attrs(measures="brier path other")
    ds = ds.assign(path=(("c", "round"), [[3, 4], [5, 6]]), other=(("c", "kind"), [[0], [0]]))
    assert export(ds, tmp_path / "a.csv") == ["c", "brier"]
    export(ds, tmp_path / "b.csv", ["brier", "path"])
    assert read(tmp_path / "b.csv").values.tolist()[1:3] == [[0, 1, 1, 4], [1, 0, 2, 5]]
    with pytest.raises(InputError, match="different dimensions"):
        export(ds, tmp_path / "c.csv", ["path", "other"])


def test_labels_stay_text_and_gaps_stay_gaps(tmp_path):
    names = ["=1+1", 'a,"b"\né', "-0.5"]
    ds = result({"prior": names}, brier=[np.nan, np.inf, 0.1])
    export(ds, tmp_path / "a.csv")
    export(ds, tmp_path / "a.parquet")
    assert read(tmp_path / "a.csv").prior.tolist() == ["'=1+1", *names[1:]]
    assert read(tmp_path / "a.parquet").prior.tolist() == names
    np.testing.assert_array_equal(read(tmp_path / "a.csv").brier, ds.brier)


def test_another_file_is_kept(tmp_path):
    out = tmp_path / "mine.csv"
    out.write_text("my notes")
    with pytest.raises(InputError, match="overwrite=true"):
        export(valley(), out)
    assert out.read_text() == "my notes" and list(tmp_path.iterdir()) == [out]
