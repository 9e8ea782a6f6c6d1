"""Reading checkpoints of format 1, whose chunks are known by their place in one grid.

Such a checkpoint has a `layout` and logs named `.chunks`. Each combination of choices is a block,
whose numbers are cut into tiles, and a chunk names its block, its tile and its runs.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from geopool.sweeps import summaries
from geopool.sweeps.checkpoint import Checkpoint, Place, read_record, scan
from geopool.sweeps.design import Design
from geopool.sweeps.holdings import Shelf
from geopool.sweeps.manifest import (
    Arrays,
    JobInfo,
    Manifest,
    digest,
    fingerprint_of,
    read_outline,
    read_outputs,
)
from geopool.sweeps.stored import Box, box_shelves

ENDLESS = 2**62
"""The runs that format 1 had in view: a partial cycle was the start of a whole one."""


def manifest(checkpoint: Checkpoint) -> Manifest | None:
    """The manifest of a checkpoint's sweep, with a job for each block."""
    if not (found := read_record(checkpoint.folder / "layout")):
        return None
    layout, arrays = found
    grid, coords = layout["grid"], dict(zip(layout["coords"], arrays, strict=True))
    outputs, fingerprint = read_outputs(layout["outputs"]), fingerprint_of(layout["identity"])
    labels = {dim: coords.pop(dim) for dim in {d: 0 for x in outputs.values() for d in x.dims}}
    along = {key: key for key in (*grid["choices"], *grid["numbers"])}
    jobs = [
        JobInfo(f"{fingerprint}-{block}", [*grid["numbers"]], 1, math.prod(tile) * runs)
        for block, (tile, runs) in enumerate(grid["tilings"])
    ]
    same = {name: layout[name] for name in ("attrs", "random", "summarised", "shards", "replaces")}
    design = Design(coords, along, [*grid["numbers"]])
    stored = Manifest(design, jobs, outputs, labels, runs=grid["runs"], **same)
    return replace(stored, migrated={fingerprint: stored.outline()})


def log_shelves(
    checkpoint: Checkpoint, wanted: Manifest
) -> tuple[list[Shelf], dict[Path, dict[str, Any]]]:
    """The intact chunks that a study has taken over, and by log what its process said of itself."""
    old = manifest(checkpoint) if wanted.migrated else None
    if old is None or old.fingerprint not in wanted.migrated or not is_usable(old, wanted):
        return [], {}
    old = replace(old, **read_outline(wanted.migrated[old.fingerprint], old.design.coords))
    grid = (read_record(checkpoint.folder / "layout") or [{}])[0]["grid"]
    key = digest([old.fingerprint, [tile for tile, _ in grid["tilings"]]])

    shelves: list[Shelf] = []
    notes: dict[Path, dict[str, Any]] = {}
    for path in checkpoint.folder.glob(f"{old.fingerprint}-*.chunks"):
        note = notes[path] = {"runs": 0, "reach": 0, "at": 0}
        for header, place in (record for record in scan(path) if record[0]["key"] == key):
            if "box" not in header:
                note |= header
            elif place.intact():
                box, runs = _box(grid, *header["box"][:2]), range(*header["box"][2:])
                read = partial(_read, old, place, box, len(runs))
                shelves += box_shelves(old, box, [(runs, read)], ENDLESS)
                note["runs"] += len(runs) * math.prod(x.stop - x.start for x in box.values())
                note |= {"at": header["at"], "reach": max(note["reach"], runs.stop)}
    return shelves, notes


def runs_in_view(old: Manifest) -> int:
    """The `runs` on which a stored result's last cycle depends."""
    return old.runs if old.attrs["geopool_format"] > 1 else ENDLESS


def is_usable(old: Manifest, wanted: Manifest) -> bool:
    """Whether stored runs have every output. If not, they are computed again, with those too."""
    return old.attrs["geopool_format"] > 1 or wanted.outputs.keys() <= old.outputs.keys()


def holds_work(checkpoint: Checkpoint, fingerprints: Collection[str]) -> bool:
    """Whether any of these sweeps has a chunk here."""
    logs = (path for path in files(checkpoint, fingerprints) if path.suffix == ".chunks")
    return any("box" in header for path in logs for header, _ in scan(path))


def files(checkpoint: Checkpoint, fingerprints: Collection[str]) -> list[Path]:
    """The files of whichever of these sweeps is here."""
    searches = [path for x in fingerprints for path in checkpoint.folder.glob(f"{x}-*.search")]
    if (begun := read_record(checkpoint.folder / "search")) and begun[0][
        "signature"
    ] in fingerprints:
        return [*searches, checkpoint.folder / "search"]
    old = manifest(checkpoint) if fingerprints else None
    if old is None or old.fingerprint not in fingerprints:
        return []
    return [*checkpoint.folder.glob(f"{old.fingerprint}-*.chunks"), checkpoint.folder / "layout"]


def _box(grid: Mapping[str, Any], block: int, tile: int) -> Box:
    sides, lengths = grid["tilings"][block][0], grid["numbers"].values()
    counts = [math.ceil(length / side) for length, side in zip(lengths, sides, strict=True)]
    shape = (*grid["choices"].values(), *counts)
    places = np.unravel_index(block * math.prod(counts) + tile, shape) if shape else ()
    sizes = {**grid["choices"], **grid["numbers"]}
    cuts = zip(sizes.items(), places, [1] * len(grid["choices"]) + sides, strict=True)
    return {dim: slice(at * side, min((at + 1) * side, n)) for (dim, n), at, side in cuts}


def _read(old: Manifest, place: Place, box: Box, runs: int, part: Box) -> Arrays:
    """A part of a chunk. A summarised chunk holds the runs' total and their squared distances."""
    cells = [cut.stop - cut.start for cut in box.values()]
    index = tuple(slice(x.start - box[d].start, x.stop - box[d].start) for d, x in part.items())
    arrays = {}
    for name, values in zip(old.outputs, place.arrays(), strict=True):
        own = tuple(old.own_sizes(name).values())
        if old.summarised:
            total, squares = values.reshape(2, -1, *own)
            values = summaries.from_parts(np.float64(runs), total / runs, squares)
        arrays[name] = values.reshape(*cells, -1, *own)[index]
    return arrays
