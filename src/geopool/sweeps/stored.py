"""The work that result files and checkpoints hold, as shelves for a store."""

__lazy_modules__ = ["xarray"]

import json
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from geopool.models.contract import Output
from geopool.sweeps import summaries
from geopool.sweeps.checkpoint import DamagedError, Place, scan
from geopool.sweeps.design import Cells, Mesh, as_labels, boxes, mesh_size
from geopool.sweeps.holdings import Shelf, Stored
from geopool.sweeps.manifest import RUNS_USED, Arrays, Manifest, Shard, cells_digest, read_outline

VALUES = 2**20
"""About how many numbers of a result are read at once."""

Box = Mapping[str, slice]


def manifest_of(ds: xr.Dataset, outline: Mapping[str, Any]) -> Manifest | None:
    """The manifest of a sweep's result, unless it has other cells or arrays than it was given."""
    names = ds.attrs["measures"].split()
    arrays = {name: ds.get(name, ds.get(f"{name}_mean")) for name in names}
    if any(x is None for x in arrays.values()) or not {*outline["along"]} <= {*ds.coords}:
        return None
    common = {*outline["along"].values(), "run"}
    outputs = {
        name: Output(
            x.attrs.get("long_name", name),
            tuple(str(dim) for dim in x.dims if dim not in common),
            x.attrs.get("better"),
            x.attrs.get("notice", ""),
            f"{name}_runs" in ds and f"{name}_runs" not in names,
        )
        for name, x in arrays.items()
        if x is not None
    }
    coords = coords_of(ds)
    manifest = Manifest(
        **read_outline(outline, coords),
        outputs=outputs,
        labels={dim: coords[dim] for output in outputs.values() for dim in output.dims},
        attrs=ds.attrs,
        runs=int(ds.attrs["runs"]),
        random=f"{names[0]}_sem" in ds and f"{names[0]}_sem" not in names,
        summarised=names[0] not in ds,
    )
    kept = replace(manifest, runs=ds.sizes.get("run", 0)) if manifest.stops else manifest
    expected = {name: [*x.sizes.items()] for name, x in kept.variables.items()}
    whole = expected == {name: [*x.sizes.items()] for name, x in ds.data_vars.items()}
    return manifest if whole and cells_digest(manifest.design) == outline["cells"] else None


def coords_of(ds: xr.Dataset) -> dict[str, np.ndarray]:
    """A result's labels, with words as objects."""
    return {str(name): as_labels(x.values) for name, x in ds.coords.items()}


def result_shelves(ds: xr.Dataset, manifest: Manifest, of: int) -> Iterator[Shelf]:
    """The runs in a result, which was made with `of` runs in view. Nothing is read yet."""

    def read(runs: range, box: Box) -> Arrays:
        def part(name: str, *more: slice) -> np.ndarray:
            return ds.variables[name][(*box.values(), *more)].values

        if not manifest.random:
            return {name: np.expand_dims(part(name), len(box)) for name in manifest.outputs}
        if not manifest.summarised:
            return {name: part(name, slice(runs.start, runs.stop)) for name in manifest.outputs}
        arrays = {}
        for name, output in manifest.outputs.items():
            count = part(f"{name}_runs") if output.blanks else np.float64(len(runs))
            parts = np.broadcast_arrays(count, *(part(f"{name}_{x}") for x in summaries.PARTS[1:]))
            arrays[name] = np.stack(parts, axis=len(box))
        return arrays

    cells = max(VALUES // (manifest.width * min(manifest.runs, 256)), 1)
    step = max(VALUES // (manifest.width * min(cells, manifest.design.size)), 1)
    step = manifest.runs if manifest.summarised else step
    for box in boxes(manifest.design.sizes, cells):
        used = ds.variables[RUNS_USED][(*box.values(),)].values if manifest.stops else None
        for count in [manifest.runs] if used is None else np.unique(used).tolist():
            parts = (range(at, min(at + step, count)) for at in range(0, count, step))
            readers = [(runs, partial(read, runs)) for runs in parts]
            yield from box_shelves(
                manifest, box, readers, of, None if used is None else used == count
            )


def box_shelves(
    manifest: Manifest,
    box: Box,
    parts: Iterable[tuple[range, Callable[[Box], Arrays]]],
    of: int,
    having: np.ndarray | None = None,
) -> Iterator[Shelf]:
    """The shelves of a box of cells, given a reader of any smaller box for each range of runs.

    If only some of its cells have those runs, `having` marks them.
    """
    design = manifest.design

    def load(read: Callable[[Box], Arrays], cells: Cells, rows: Any) -> Arrays:
        around = {dim: slice(places[0], places[-1] + 1) for dim, places in cells.items()}
        index = np.ix_(*(places - places[0] for places in cells.values()))
        arrays = {n: x[index].reshape(-1, *x.shape[len(cells) :]) for n, x in read(around).items()}
        return {name: x[rows] for name, x in arrays.items()} | dict(manifest.labels)

    for number, every in design.combinations(box):
        job = manifest.jobs[number]
        varying = {design.along.get(key) for key in job.reads}
        cells = {dim: places if dim in varying else places[:1] for dim, places in every.items()}
        points = design.mesh(job.reads, cells)
        rows: slice | np.ndarray = slice(None)
        if having is not None:
            marked = having[np.ix_(*(places - box[dim].start for dim, places in cells.items()))]
            if not marked.any():
                continue
            points = {key: np.broadcast_to(x, marked.shape)[marked] for key, x in points.items()}
            rows = marked.ravel()
        chunks = [Stored(runs, of, partial(load, read, cells, rows)) for runs, read in parts]
        yield Shelf(job.id, points, chunks)


def log_shelves(
    path: Path, jobs: Container[str] = (), verify: Shard | None = None
) -> tuple[list[Shelf], dict[str, Any]]:
    """A log's chunks, and what its process said of itself.

    That includes the `runs` that it did of these jobs, and the run after the last, its `reach`.
    Chunks that may be the shard `verify`'s are read through, and left out if `damaged`. Others are
    taken on trust until they are needed.
    """
    note: dict[str, Any] = {"runs": 0, "reach": 0}
    points: dict[str, Mesh] = {}
    chunks: dict[tuple[str, str], list[Stored]] = defaultdict(list)
    for header, place in scan(path):
        note["at"] = header["at"]
        try:
            if "names" in header:
                points[header["names"]] = _named(place, header["keys"])
            elif "job" not in header:
                note |= header
            elif header["points"] in points:
                if verify and _may_be_of(verify, note) and not place.intact():
                    raise DamagedError(path)
                *ends, of = header["runs"]
                stored = Stored(range(*ends), of, partial(_named, place, header["arrays"]))
                chunks[header["job"], header["points"]].append(stored)
                if header["job"] in jobs:
                    note["runs"] += mesh_size(points[header["points"]]) * len(stored.runs)
                    note["reach"] = max(note["reach"], stored.runs.stop)
        except DamagedError:
            note["damaged"] = True
    return [Shelf(job, points[name], some) for (job, name), some in chunks.items()], note


def joint_attributes(makers: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """Every device that made a result and every self-check, with the latest maker's versions."""
    makers = list(makers)
    checks = {json.dumps(x) for maker in makers for x in json.loads(maker.get("self_check", "[]"))}
    attrs = {"self_check": json.dumps([json.loads(check) for check in sorted(checks)])}
    if versions := [maker["versions"] for maker in makers if "versions" in maker]:
        attrs["versions"] = versions[-1]
    for name in ("device", "platform"):
        if used := {x for maker in makers if name in maker for x in maker[name].split(" and ")}:
            attrs[name] = " and ".join(sorted(used))
    return attrs


def _named(place: Place, names: Iterable[str]) -> dict[str, np.ndarray]:
    return dict(zip(names, place.arrays(), strict=True))


def _may_be_of(shard: Shard, note: Mapping[str, Any]) -> bool:
    theirs = note.get("shard", "")
    return bool(theirs == str(shard) or not theirs.endswith(f"/{shard.of}"))
