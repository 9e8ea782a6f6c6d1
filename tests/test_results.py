"""Result files: what they say of themselves, and how they are written and opened."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest
import xarray as xr
from test_formats import FIXTURES, KEYS, assert_products

import geopool
from geopool.results import (
    FORMAT_VERSION,
    check_destination,
    open_result,
    replacing,
    suits_netcdf,
)


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(FIXTURES / "format1", tmp_path / "stored"))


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


def test_a_backslash_is_refused_only_within_a_name():
    assert suits_netcdf(PureWindowsPath(r"C:\results\a.nc"))
    assert not suits_netcdf(PurePosixPath(r"/results\new/a.nc"))


def test_python_callers_write_without_hdf5_locks():
    program = "import os, geopool; print(os.environ['HDF5_USE_FILE_LOCKING'])"
    clean = {name: x for name, x in os.environ.items() if name != "HDF5_USE_FILE_LOCKING"}
    assert subprocess.check_output([sys.executable, "-c", program], env=clean) == b"FALSE\n"
