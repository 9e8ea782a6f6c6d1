"""The file at `out`: nothing, this sweep, this sweep with fewer runs, or something else."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from geopool.errors import InputError
from geopool.results import differences, occupied, open_result
from geopool.sweeps.grid import Box
from geopool.sweeps.layout import Layout
from geopool.sweeps.pieces import Moments, Piece

if TYPE_CHECKING:
    import xarray as xr


def result_path(out: str) -> Path:
    """The path that `out` names."""
    if not out.lower().endswith((".nc", ".nc4")):
        raise InputError(f"out must name a netCDF file, ending in .nc, not {out!r}")
    return Path(out).expanduser()


def stamp(path: Path) -> str:
    """What tells this file from a later one of the same name, or nothing if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size}-{status.st_mtime_ns}"


def held_runs(out: Path, layout: Layout) -> int:
    """How many of each cell's runs the file at `out` holds. Anything else there is refused."""
    if stamp(out) in ("", layout.replaces):
        return 0
    try:
        old = open_result(out)
    except InputError:
        raise occupied(out, "a file that is not a readable result") from None
    with old:
        if "identity" not in old.attrs or old.attrs["geopool_kind"] != "sweep":
            raise occupied(out, "a different kind of result")
        if changed := differences(json.loads(old.attrs["identity"]), layout.identity):
            raise occupied(out, f"a different result ({changed})")
        runs = int(old.attrs["runs"])
        if not _whole(old, layout, runs):
            raise occupied(out, "an edited copy of this result")
    if runs > layout.grid.runs:
        raise occupied(out, f"this sweep with more runs ({runs:,})")
    return runs


def held_pieces(old: "xr.Dataset", layout: Layout, tile: Box) -> Iterator[Piece]:
    """A tile's runs in an earlier result, in pieces no larger than units."""
    runs, index = int(old.attrs["runs"]), layout.grid.index(tile)

    def read(name: str, *more: slice) -> np.ndarray:
        return old.variables[name][(*index, *more)].values

    if layout.summarised:
        summaries = ((read(f"{name}_mean"), read(f"{name}_sem")) for name in layout.outputs)
        moments = [Moments.from_summary(runs, *summary).stacked() for summary in summaries]
        yield Piece(tile._replace(runs=range(runs)), moments)
        return
    step = layout.grid.tilings[tile.block].runs
    for start in range(0, runs, step):
        stop = min(start + step, runs)
        values = [read(name, slice(start, stop)) for name in layout.outputs]
        yield Piece(tile._replace(runs=range(start, stop)), values)


def _whole(old: "xr.Dataset", layout: Layout, runs: int) -> bool:
    """Whether a result has just the arrays and cells that it was written with."""
    if set(old.data_vars) != set(layout.variables):
        return False
    for name, variable in layout.variables.items():
        sizes = {dim: runs if dim == "run" else n for dim, n in variable.sizes.items()}
        if list(old[name].sizes.items()) != list(sizes.items()):
            return False
    axes = {name: labels for name, labels in layout.coords.items() if labels.ndim}
    return all(np.array_equal(old[name], labels) for name, labels in axes.items())
