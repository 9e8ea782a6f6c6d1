"""Result files, and the stored result and checkpoint that every later release must open."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import geopool
from geopool.cli.main import main
from geopool.keys import Key, Number
from geopool.models import Kernel, Model, Output
from geopool.results import FORMAT_VERSION, check_destination, open_result, replacing

STORED = Path(__file__).parent / "fixtures" / "format1"
"""Written by version 0.1.0, and never to be written again: `product.nc` is `sweep(**KEYS)`, and
`half.nc.checkpoint` is the same sweep's `shard="1/2"`."""


def build(job):
    def compute(batch):
        runs.extend(batch.runs[batch.live.any(axis=0)].tolist())
        return {"product": np.outer(batch.numbers["x"], batch.runs + 1) * job.values["n"]}

    return Kernel(compute, {"product": Output("x n (run + 1)")}, random=True, lanes=6, variant="1")


runs = []
PRODUCT = Model(
    "product", "", (Key("n", 1, Number(whole=True), ""), Key("x", 1, Number(), "", "number")), build
)
KEYS = {"model": PRODUCT, "n": [1, 2], "x": [0.1, 0.2, 0.3], "runs": 4}


@pytest.fixture
def stored(tmp_path):
    runs.clear()
    return Path(shutil.copytree(STORED, tmp_path / "stored"))


def assert_products(ds):
    np.testing.assert_allclose(ds["product"], ds.n * ds.x * (ds.run + 1))
    np.testing.assert_allclose(ds.product_mean, ds.n * ds.x * (ds.sizes["run"] + 1) / 2)


def test_the_stored_result_opens_and_takes_more_runs(stored):
    with open_result(stored / "product.nc") as ds:
        assert ds.attrs["geopool_format"] == 1
        assert json.loads(ds.attrs["config"])["x"] == [0.1, 0.2, 0.3]
        assert_products(ds)
    assert_products(geopool.sweep(**KEYS | {"runs": 6}, out=stored / "product.nc"))
    assert sorted(runs) == [4, 4, 5, 5]


def test_the_stored_checkpoint_resumes(stored, capsys):
    assert main(["merge", str(stored / "half.nc")]) == 1
    assert "shard 2/2 is missing" in capsys.readouterr().err
    assert geopool.best_cells(stored / "half.nc", better="low").attrs["runs"] == 2
    assert_products(geopool.sweep(**KEYS, out=stored / "half.nc"))
    assert sorted(runs) == [2, 2, 3, 3]
    assert not (stored / "half.nc.checkpoint").exists()


def test_a_result_tells_how_it_was_made_with_no_geopool(tmp_path):
    geopool.sweep(**KEYS | {"n": 2}, out=tmp_path / "a.nc")
    ds = xr.load_dataset(tmp_path / "a.nc")
    assert ds.product_mean.sel(x=0.3).n == 2
    assert {"geopool", "jax", "python"} <= json.loads(ds.attrs["versions"]).keys()
    assert (ds.attrs["geopool_format"], ds.attrs["precision"]) == (FORMAT_VERSION, "float64")
    assert ds.attrs["device"]


def test_what_is_not_a_result_is_named(stored):
    (stored / "a.csv").write_text("x,y\n1,2\n" * 100)
    xr.Dataset({"rain": 1}).to_netcdf(stored / "weather.nc")
    xr.Dataset(attrs={"geopool_format": FORMAT_VERSION + 1}).to_netcdf(stored / "later.nc")
    (stored / "cut.nc").write_bytes((stored / "product.nc").read_bytes()[:3000])
    for name, message in {
        "a.csv": "it is not a netCDF file",
        "weather.nc": "not a geopool result. It holds: rain",
        "later.nc": "needs a newer geopool",
        "cut.nc": "cannot open",
        "absent.nc": "No such file",
        "half.nc": "is not finished",
        "half.nc.checkpoint": "checkpoint of an unfinished result",
        ".": "is a folder, not a result. It holds: cut.nc, later.nc",
    }.items():
        with pytest.raises(geopool.InputError, match=message):
            open_result(stored / name)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(geopool.GeopoolError, match="No space"), replacing(path) as new:
        new.write_text("ne")
        raise OSError(28, "No space left on device")
    assert [(x.name, x.read_text()) for x in tmp_path.iterdir()] == [("a.txt", "old")]


def test_only_a_dead_writers_leavings_are_removed(tmp_path):
    path = tmp_path / "a.txt"
    program = f"""
import os, geopool.results
with geopool.results.replacing({str(path)!r}) as new:
    new.touch()
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    (left,) = tmp_path.iterdir()
    with replacing(path) as slow:
        slow.write_text("slow")
        assert not left.exists()
        with replacing(path) as quick:
            quick.write_text("quick")
    assert [x.read_text() for x in tmp_path.iterdir()] == ["slow"]


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link.nc").symlink_to(tmp_path / "scratch" / "a.nc")
    geopool.sweep(**KEYS, out=tmp_path / "link.nc")
    assert (tmp_path / "link.nc").is_symlink()
    assert_products(xr.load_dataset(tmp_path / "scratch" / "a.nc"))


def test_a_destination_may_hold_only_the_same_recipe(stored):
    recipe = json.loads(xr.load_dataset(stored / "product.nc").attrs["config"])
    check_destination(stored / "product.nc", recipe, overwrite=False)
    check_destination(stored / "product.nc", recipe | {"seed": 1}, overwrite=True)
    with pytest.raises(geopool.InputError, match="it differs in seed"):
        check_destination(stored / "product.nc", recipe | {"seed": 1}, overwrite=False)
