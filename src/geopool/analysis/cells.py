"""Choosing cells of a result, and reading them a block at a time."""

import json
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from geopool.errors import InputError, unknown
from geopool.keys import Key, Number, coordinate, is_axis
from geopool.results import checkpoint_folder, open_result
from geopool.sweeps.design import POINT, boxes
from geopool.sweeps.destination import so_far
from geopool.sweeps.sampling import drawn_by, span_of
from geopool.tables.printing import key_values, label

Result = str | Path | xr.Dataset
Block = dict[Hashable, slice]

BLOCK = 2**20
"""The most values that are read at once."""

PREFIX = "at."
"""Marks a coordinate whose name is also that of an option, as in `at.x=0.5`."""


@contextmanager
def opened(result: Result) -> Iterator[xr.Dataset]:
    """A result, whose file is closed afterwards unless the caller opened it."""
    if isinstance(result, xr.Dataset):
        yield open_result(result)
    elif checkpoint_folder(result).is_dir() and (under_way := so_far(result)) is not None:
        yield under_way
    elif checkpoint_folder(result).is_dir() and not Path(result).expanduser().exists():
        raise InputError(f"{result} is not finished, and has nothing to show: see geopool status")
    else:
        with open_result(result) as ds:
            yield ds


def select(ds: xr.Dataset, where: Mapping[str, Any], options: Sequence[str] = ()) -> xr.Dataset:
    """The cells at these coordinates. One value drops a dimension, and a list or range keeps it.

    A key that lies along `point` keeps the points that match, however few they are. Of a
    sampled key, a range with no step keeps all that lie within it.
    `options` are the caller's other keys, to suggest for a mistyped name.
    """
    places: dict[Hashable, Any] = {}
    matches: dict[Hashable, np.ndarray] = {}
    regions: dict[Hashable, Any] = {}
    for key, given in where.items():
        name = key.removeprefix(PREFIX)
        if name not in ds.coords and name not in ds.dims:
            close = [x for x in map(str, ds.coords) if ds[x].dims or x[:3] == name[:3]]
            raise unknown("key", name, dict.fromkeys([*map(str, ds.dims), *close, *options]))
        codes, labels = pd.factorize(ds[name].values.ravel(), use_na_sentinel=False)
        if name in ds.dims:
            labels = ds[name].values
        span = isinstance(given, str) and (span_of(given) or span_of(f"{given}:uniform"))
        if span and ds[name].dims == (POINT,) and name in drawn_by(ds.attrs):
            low, high = map(Key(name, None, Number(), "").read, span[:2])
            found = np.flatnonzero((low <= labels) & (labels <= high)).tolist()
            regions[name] = f"{span.low}..{span.high}"
        else:
            found = [place_of(name, labels, value) for value in _spread(name, given, labels)]
        if len(set(found)) < len(found):
            raise InputError(f"{name} lists a value more than once")
        if name in ds.dims:
            places[name] = found if is_axis(given) else found[0]
        elif ds[name].ndim == 1:
            (dim,) = ds[name].dims
            matches[dim] = np.isin(codes, found) & matches.get(dim, True)
    for dim, matching in matches.items():
        chosen = np.asarray(places.get(dim, np.arange(len(matching))))
        if not matching[chosen].any():
            along = (dim, *keys_along(ds, dim))
            asked = (f"{k}={v}" for k, v in where.items() if k.removeprefix(PREFIX) in along)
            raise InputError(f"no {dim} of the result has {' '.join(asked)}")
        places[dim] = chosen[matching[chosen]] if chosen.ndim else chosen
    part = ds.isel(places)
    single = [key.removeprefix(PREFIX) for key, given in where.items() if not is_axis(given)]
    shown = {x: part[x].values.flat[0] for x in single if x in ds.coords and ds[x].dims} | regions
    notes = {"picked": f"{picked(ds)} {key_values(shown)}".strip()} if shown else {}
    if lacking := {x: dim for dim in places if dim != "run" for x in ds if dim not in ds[x].dims}:
        notes["unpicked"] = json.dumps(unpicked(ds) | lacking)
    return part.assign_attrs(notes)


def picked(ds: xr.Dataset) -> str:
    """The keys of which `select` has picked one value or a region, as `key=value` words."""
    return str(ds.attrs.get("picked", ""))


def unpicked(ds: xr.Dataset) -> dict[Hashable, Hashable]:
    """The variables that lack a dimension along which `select` has picked, each with one such."""
    return dict(json.loads(ds.attrs.get("unpicked", "{}")))


def keys_along(cells: xr.Dataset | xr.DataArray, dim: Hashable) -> list[Hashable]:
    """The keys that vary along a dimension that is not their own, as a point's keys do."""
    return [name for name, x in cells.coords.variables.items() if x.dims == (dim,) and name != dim]


def all_keys(cells: xr.Dataset | xr.DataArray, dims: Iterable[Hashable]) -> list[Hashable]:
    """These dimensions, each followed by any keys along it."""
    return [name for dim in dims for name in (dim, *keys_along(cells, dim))]


def varying_keys(cells: xr.Dataset, keys: Iterable[Hashable]) -> list[Hashable]:
    """Those of these keys that have more than one value."""
    return [name for name in keys if len(pd.unique(cells[name].values.ravel())) > 1]


def unfinished(ds: xr.Dataset) -> dict[str, str]:
    """The attribute that says that a sweep is under way, for whatever is made from it."""
    return {"unfinished": ds.attrs["unfinished"]} if "unfinished" in ds.attrs else {}


def place_of(name: str, labels: np.ndarray, given: Any) -> int:
    """Where a value lies among a coordinate's labels."""
    try:
        value = float(given) if not isinstance(given, bool) else math.nan
    except (TypeError, ValueError):
        value = math.nan
    if labels.dtype.kind in "fiu":
        distances = np.nan_to_num(np.abs(labels - value), nan=np.inf)
        # A table prints seven digits of a label such as 1/3, and those should find it.
        close = 1e-6 * abs(value) if labels.dtype.kind == "f" and math.isfinite(value) else 0
        if distances.min() <= close:
            return int(distances.argmin())
    else:
        words = [str(label) for label in labels]
        for word in (str(coordinate([given])[0]), str(given).lower(), str(value)):
            if word in words:
                return words.index(word)
    raise InputError(f"{name}={given} is not in the result, which has {name}={listing(labels)}")


def listing(labels: np.ndarray, most: int = 24) -> str:
    """A coordinate's values, with the middle of a long list left out."""
    if len(labels := pd.unique(labels)) == 1:
        return label(labels[0])
    shown = labels if len(labels) <= most else [*labels[: most // 2], "...", *labels[-2:]]
    return f"[{','.join(map(label, shown))}]"


def setting(cell: xr.Dataset | xr.DataArray, names: Sequence[Hashable]) -> str:
    """The named coordinates of one cell, as `key=value` words."""
    return key_values({name: cell[name].values for name in names})


def blocks(sizes: Mapping[Hashable, int], each: int = 1) -> Iterator[Block]:
    """Slices that cover a grid in order, in blocks of `BLOCK` values if a cell has `each`.

    A dimension is cut only where every dimension before it is cut into single places.
    """
    return boxes(sizes, max(BLOCK // each, 1))


def read(values: xr.DataArray | xr.Variable, block: Block) -> np.ndarray:
    """A block's values by cell, in the order of its dimensions, and then by run if they have any.

    They are repeated along any of the block's dimensions that they lack.
    """
    variable = values.variable if isinstance(values, xr.DataArray) else values
    part = variable.isel(block, missing_dims="ignore").compute()
    runs = {dim: size for dim, size in part.sizes.items() if dim not in block}
    shape = {dim: cut.stop - cut.start for dim, cut in block.items()}
    return np.ascontiguousarray(part.set_dims(shape | runs).values).reshape(-1, *runs.values())


def _spread(name: str, given: Any, labels: np.ndarray) -> Sequence[Any] | np.ndarray:
    parse = Number() if labels.dtype.kind in "fiu" else lambda value: value
    values = Key(name, None, parse, "", "number").read_axis(given)
    return [given] if values is None else values
