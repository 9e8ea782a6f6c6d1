"""Putting pieces together as a result, in memory or in a file, a piece at a time."""

import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from geopool.sweeps.grid import Box
from geopool.sweeps.layout import Layout, Variable
from geopool.sweeps.pieces import Moments, Piece

Attributes = Callable[[], Mapping[str, Any]]
"""Gives the attributes that are known only once every piece has come."""

_CACHE_BYTES = 2**26
"""What the netCDF library may hold back, over all of a file's arrays."""


def in_memory(layout: Layout, pieces: Iterable[Piece], late: Attributes) -> xr.Dataset:
    """The result of these pieces."""
    arrays = {name: np.empty(x.shape, x.dtype) for name, x in layout.variables.items()}
    _fill(layout, arrays, pieces)
    data = {name: (tuple(x.sizes), arrays[name], x.attrs) for name, x in layout.variables.items()}
    return xr.Dataset(data, _coords(layout), {**layout.attrs, **late()})


def to_file(layout: Layout, pieces: Iterable[Piece], late: Attributes, path: Path) -> None:
    """Write the result of these pieces. Until it is whole, the file has no mark of geopool's."""
    import netCDF4  # noqa: PLC0415 (a sweep in memory does without it)

    xr.Dataset(coords=_coords(layout)).to_netcdf(path, engine="netcdf4")
    with netCDF4.Dataset(path, "a") as file:
        arrays = {}
        for name, variable in layout.variables.items():
            arrays[name] = file.createVariable(
                name,
                variable.dtype,
                tuple(variable.sizes),
                fill_value=False,
                chunksizes=_chunk(layout, variable),
                chunk_cache=_CACHE_BYTES // len(layout.outputs),
            )
            arrays[name].setncatts(variable.attrs)
        file.set_auto_maskandscale(False)
        _fill(layout, arrays, pieces)
        file.setncatts({**layout.attrs, **late()})


def _coords(layout: Layout) -> dict[str, np.ndarray]:
    by_run = layout.random and not layout.summarised
    return {**layout.coords, **({"run": np.arange(layout.grid.runs)} if by_run else {})}


def _chunk(layout: Layout, variable: Variable) -> list[int] | None:
    """Runs are stored in the shape of a unit, since a unit's runs are not next to each other."""
    grid = layout.grid
    tile, runs = max(grid.tilings, key=lambda tiling: math.prod(tiling.tile) * tiling.runs)
    if "run" not in variable.sizes or all(tiling.runs == grid.runs for tiling in grid.tilings):
        return None
    piece = dict.fromkeys(grid.choices, 1) | dict(zip(grid.numbers, tile, strict=True))
    return list((variable.sizes | piece | {"run": runs}).values())


def _fill(layout: Layout, arrays: Mapping[str, Any], pieces: Iterable[Piece]) -> None:
    """Write pieces, which may come in any order, and each tile's summaries once it is whole."""
    grid, filled = layout.grid, 0
    folds: dict[tuple[int, int], _Fold] = {}
    for box, values in pieces:
        index, axis = grid.index(box), len(grid.numbers)
        filled += grid.size(box)
        if not layout.random:
            for name, x in zip(layout.outputs, values, strict=True):
                arrays[name][(*index, ...)] = x.squeeze(axis)
            continue
        if layout.summarised:
            moments = [Moments(len(box.runs), *stacked) for stacked in values]
        else:
            moments = [Moments.of(x, axis) for x in values]
            for name, x in zip(layout.outputs, values, strict=True):
                arrays[name][(*index, slice(box.runs.start, box.runs.stop), ...)] = x
        fold = folds.setdefault(box[:2], _Fold())
        fold.add(box, moments)
        if fold.runs == grid.runs:
            for name, whole in zip(layout.outputs, folds.pop(box[:2]).moments, strict=True):
                mean, sem = whole.summary()
                arrays[f"{name}_mean"][(*index, ...)] = mean
                arrays[f"{name}_sem"][(*index, ...)] = sem
    if folds or filled != layout.total:
        raise RuntimeError(f"the pieces hold {filled:,} of {layout.total:,} runs")


class _Fold:
    """A tile's moments, joined in the order of the runs so that the last bits are always alike."""

    def __init__(self) -> None:
        self.runs = 0
        self.moments: list[Moments] = []
        self._early: dict[int, list[Moments]] = {}

    def add(self, box: Box, moments: list[Moments]) -> None:
        self._early[box.runs.start] = moments
        while following := self._early.pop(self.runs, None):
            self.moments = list(map(Moments.joined, self.moments, following)) or following
            self.runs = self.moments[0].runs
