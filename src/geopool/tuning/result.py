"""A search's result: its cells' findings as one dataset."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from geopool.analysis.findings import ALONG
from geopool.sweeps.assemble import result_attrs
from geopool.sweeps.checkpoint import Chunk
from geopool.sweeps.manifest import Arrays, Manifest, cells_digest, read_outline
from geopool.sweeps.store import Store
from geopool.sweeps.stored import coords_of


class Finding(NamedTuple):
    """One variable of a result, for one cell."""

    name: str
    value: Any
    about: str
    dims: Sequence[str] = ()


def as_chunk(cell: str, findings: Iterable[Finding]) -> Chunk:
    """A cell's findings, as the one run of its one point."""
    text = json.dumps([x._replace(value=np.asarray(x.value).tolist()) for x in findings])
    return Chunk(cell, {}, range(1), {"findings": np.frombuffer(text.encode(), np.uint8)})


def reported_name(output: str, yardsticks: Collection[str]) -> str:
    """The name of an output at the optimum.

    >>> [reported_name(x, ["gap"]) for x in ("gap", "brier", "brier_by_kind")]
    ['gap', 'brier_opt', 'brier_opt_by_kind']
    """
    stem, by, dims = output.partition("_by_")
    return output if stem in yardsticks else f"{stem}_opt{by}{dims}"


def reported_dim(dim: str) -> str:
    """The name of one of an output's own axes, which must not be one of a search's."""
    return f"output_{dim}" if dim in ("start", "descent", "step", ALONG, "candidate") else dim


def search_result(
    manifest: Manifest, stored: Mapping[str, Arrays], late: Mapping[str, Any]
) -> xr.Dataset:
    """The result, from what `as_chunk` made of each cell's findings."""
    design, texts = manifest.design, {n: x["findings"].tobytes() for n, x in stored.items()}
    found = {cell: {x[0]: Finding(*x) for x in json.loads(text)} for cell, text in texts.items()}
    cells = [found[job.id] for job in manifest.jobs]
    ds = xr.Dataset()
    for name, like in {name: x for cell in cells for name, x in cell.items()}.items():
        absent = np.full((0,) * len(like.dims), np.nan)
        values = padded(cell[name].value if name in cell else absent for cell in cells)
        shape = (*design.sizes.values(), *values.shape[1:])
        dims = [f"search_{dim}" if dim in design.coords else dim for dim in like.dims]
        ds[name] = (*design.sizes, *dims), values.reshape(shape), {"long_name": like.about}
    attrs = result_attrs(manifest) | dict(late) | {"runs": int(ds.runs_used.max())}
    coords = {
        reported_dim(x) if x in manifest.labels else x: y for x, y in manifest.coords().items()
    }
    return ds.assign_coords(coords).assign_attrs(attrs)


def cells_of(ds: xr.Dataset) -> dict[str, xr.Dataset]:
    """By job, each cell of a search's result. Any other result, or an edited one, has none."""
    outline = json.loads(ds.attrs.get("jobs", "{}"))
    if ds.attrs["geopool_kind"] != "tune" or not outline or not {*outline["along"]} <= {*ds.coords}:
        return {}
    design, jobs = read_outline(outline, coords_of(ds)).values()
    selected = any(not ds[key].ndim for key in design.along)
    added = any("long_name" not in x.attrs for x in ds.values())
    if selected or added or cells_digest(design) != outline["cells"]:
        return {}
    whole, places = ds.compute(), np.ndindex(*design.sizes.values())
    return {
        job.id: whole.isel(dict(zip(design.sizes, place, strict=True)))
        for job, place in zip(jobs, places, strict=True)
    }


def findings_in(cell: xr.Dataset) -> list[Finding]:
    """The findings of one cell of a result."""
    return [Finding(str(n), x.values, x.long_name, [*map(str, x.dims)]) for n, x in cell.items()]


def write_search(store: Store, path: Path, late: Callable[[], Mapping[str, Any]]) -> None:
    """Write the result of a search whose findings are all stored."""
    pieces = {cell: x.cover(range(1), range(1))[0] for cell, x in store.holdings.items()}
    stored = {cell: piece.load() for cell, (piece,) in pieces.items()}
    search_result(store.manifest, stored, late()).to_netcdf(path, engine="netcdf4")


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
