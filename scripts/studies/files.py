"""Where the studies keep their results and figures."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import xarray as xr

import geopool

PROJECT = Path(__file__).resolve().parents[2]
RESULTS = PROJECT / "outputs" / "findings"
FIGURES = PROJECT / "docs" / "figures"


def result(name: str, run: Callable[..., xr.Dataset] = geopool.sweep, /, **keys: Any) -> xr.Dataset:
    """The result of these keys, or without any, of the experiment `name`. It is computed once."""
    return run(out=RESULTS / f"{name}.nc", **(keys or {"experiment": name}))


def draw(name: str, ds: xr.Dataset | str, **keys: Any) -> None:
    """Replace one of the docs' figures."""
    geopool.plot(ds, FIGURES / f"{name}.png", overwrite=True, **keys)


def drawn(name: str, run: Callable[..., xr.Dataset] = geopool.sweep, /, **keys: Any) -> xr.Dataset:
    """A `result`, once its default figure has been drawn."""
    draw(name, ds := result(name, run, **keys))
    return ds
