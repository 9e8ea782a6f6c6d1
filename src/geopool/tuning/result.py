"""The cells' findings as one dataset, with the record of its making."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from geopool.devices import find_devices
from geopool.results import provenance
from geopool.sweeps import describe
from geopool.sweeps.config import Config
from geopool.sweeps.layout import digest
from geopool.sweeps.plan import Plan
from geopool.tuning.config import as_sweep


def identity(config: Config) -> dict[str, str]:
    """A digest of each thing that decides a search's result, users' code and tables included."""
    return describe.identity(Plan(as_sweep(config), "cpu")) | {
        "runs": digest(config.values["runs"])
    }


def join_parts(config: Config, parts: Sequence[xr.Dataset]) -> xr.Dataset:
    """The result, from the search of each cell in order."""
    device = find_devices("cpu")[0]
    layout = describe.describe(Plan(as_sweep(config), "cpu"), device)
    tuned, shape = config.values["parameter"], tuple(map(len, config.axes.values()))
    ds = xr.Dataset()
    for name, first in parts[0].data_vars.items():
        values = padded(part[name].values.tolist() for part in parts)
        dims = (*config.axes, *first.dims)
        ds[name] = dims, values.reshape(shape + values.shape[1:]), first.attrs
    ds = ds.assign_coords({name: x for name, x in layout.coords.items() if name not in tuned})

    checks = [check for part in parts for check in json.loads(part.attrs["self_check"])]
    ds.attrs = {**layout.attrs, **provenance("tune", config.recipe(), device), **parts[0].attrs}
    return ds.assign_attrs(
        runs=int(ds.runs_used.max()),
        parameters=" ".join(tuned),
        objective=config.values["objective"],
        identity=json.dumps(identity(config)),
        self_check=json.dumps(checks),
    )


def padded(items: Iterable[Any]) -> np.ndarray:
    """Arrays along a new first axis, with NaN or empty text where one is short.

    >>> padded([[1.0], [2.0, 3.0]]).tolist()
    [[1.0, nan], [2.0, 3.0]]
    """
    arrays = [np.asarray(item) for item in items]
    shape = tuple(map(max, zip(*(array.shape for array in arrays), strict=True)))
    if not shape:
        return np.stack(arrays)
    blank = "" if arrays[0].dtype.kind == "U" else np.nan
    whole = np.full((len(arrays), *shape), blank, np.result_type(*arrays))
    for row, array in zip(whole, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return whole
