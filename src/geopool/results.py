"""Result files: what they record of their making, and how they are written and opened."""

import json
import os
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr

from geopool.errors import InputError

FORMAT_VERSION = 1

_PACKAGES = ("geopool", "jax", "jaxlib", "numpy", "optax", "xarray", "netCDF4")


def provenance(kind: str, recipe: Mapping[str, Any], device: Any) -> dict[str, Any]:
    """The attributes of every result. `recipe` holds the keys that make it again."""
    versions = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
    return {
        "geopool_format": FORMAT_VERSION,
        "geopool_kind": kind,
        "config": json.dumps(recipe),
        "versions": json.dumps(versions),
        "device": device.device_kind,
        "platform": device.platform,
        "precision": recipe["precision"],
    }


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once it is whole."""
    path = Path(path)
    beside = path.with_name(f".{path.stem}.{os.getpid()}.part{path.suffix}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield beside
        beside.replace(path)
    finally:
        beside.unlink(missing_ok=True)


def open_result(result: str | Path | xr.Dataset) -> xr.Dataset:
    """A finished result, opened without loading its data."""
    try:
        ds = result if isinstance(result, xr.Dataset) else xr.open_dataset(result, engine="netcdf4")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot open {result}: {error}") from None
    if "geopool_format" not in ds.attrs:
        raise InputError("that is not a geopool result")
    return ds


def check_destination(path: str | Path, recipe: Mapping[str, Any], overwrite: bool) -> None:
    """Before any work, refuse a path that cannot be written or that holds a different result."""
    if Path(path).exists() and not overwrite:
        with open_result(path) as old:
            if json.loads(old.attrs["config"]) != recipe:
                raise InputError(f"out={path} holds a different result: set overwrite=true")
