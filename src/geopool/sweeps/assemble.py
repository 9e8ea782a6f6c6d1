"""Runs put together as a sweep's result, in memory or in a file, a box of cells at a time."""

__lazy_modules__ = ["netCDF4"]

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from geopool.results import FORMAT_VERSION
from geopool.sweeps import summaries
from geopool.sweeps.capacity import refuse_past_memory
from geopool.sweeps.design import boxes, even_piece, tile_shape
from geopool.sweeps.holdings import Piece
from geopool.sweeps.manifest import RUNS_USED, Arrays, Manifest, Variable
from geopool.sweeps.store import Compute, Store, Wanted, unit_shape

VALUES = 2**22
"""About how many numbers are put together at once."""

FOLD = 256
"""Summaries take so many runs at a time, or else take them in so many parts.

That is so whatever the grid, so that their last bits never vary.
"""

_CACHE_BYTES = 2**26
"""What the netCDF library may hold back, over all of a file's arrays."""
_WAIT = "wait until it is finished"

Attributes = Callable[[], Mapping[str, Any]]
"""Gives the attributes that are known only once every run has come."""

Loaded = tuple[np.ndarray, range, Arrays]
"""Some rows, some runs, and each output for them along the labels of the whole sweep."""


class Assembly:
    """A sweep's result, from what is stored and from what `compute` gives for the rest."""

    def __init__(self, store: Store, compute: Compute | None = None) -> None:
        self.store = store
        longest = max(store.used(job).max() for job in store.manifest.job)
        self.manifest = replace(store.manifest, runs=int(longest))
        self._compute = compute

    def in_memory(self, late: Attributes, remedy: str | None = None) -> xr.Dataset:
        """The result, or an error with this remedy if it is too large."""
        refuse_past_memory(self.manifest, remedy)
        variables = self.manifest.variables
        arrays = {name: np.empty(x.shape, x.dtype) for name, x in variables.items()}
        self._fill(arrays)
        data = {name: (tuple(x.sizes), arrays[name], x.attrs) for name, x in variables.items()}
        return xr.Dataset(data, self._coords(), result_attrs(self.manifest) | dict(late()))

    def to_file(self, path: Path, late: Attributes) -> None:
        """Write the result. Until it is whole, the file has no mark of geopool's."""
        xr.Dataset(coords=self._coords()).to_netcdf(path, engine="netcdf4")
        with netCDF4.Dataset(path, "a") as file:
            arrays = {}
            for name, variable in self.manifest.variables.items():
                arrays[name] = file.createVariable(
                    name,
                    variable.dtype,
                    tuple(variable.sizes),
                    fill_value=False,
                    chunksizes=self._storage(variable),
                    chunk_cache=_CACHE_BYTES // len(self.manifest.outputs),
                )
                arrays[name].setncatts(variable.attrs)
            file.set_auto_maskandscale(False)
            self._fill(arrays)
            file.setncatts(result_attrs(self.manifest) | dict(late()))

    def _coords(self) -> dict[str, Any]:
        by_run = self.manifest.random and not self.manifest.summarised
        return self.manifest.coords() | ({"run": np.arange(self.manifest.runs)} if by_run else {})

    def _storage(self, variable: Variable) -> list[int] | None:
        """Runs that are written some at a time are stored in blocks, to keep each write whole."""
        sizes, (cells, _, window) = self.manifest.design.sizes, box_shape(self.manifest)
        if "run" not in variable.sizes or window >= self.manifest.runs:
            return None
        runs = even_piece(
            self.manifest.runs, min(window, max(2**16 // math.prod(sizes.values()), FOLD))
        )
        sides = tile_shape(tile_shape([*sizes.values()], cells), max(2**16 // runs, 1))
        return [*sides, runs, *variable.shape[len(sizes) + 1 :]]

    def _fill(self, arrays: Mapping[str, Any]) -> None:
        manifest = self.manifest
        for box in boxes(manifest.design.sizes, box_shape(manifest)[0]):
            wanted, row = self._wanted(box)
            at = tuple(box.values())
            if manifest.stops:
                arrays[RUNS_USED][(*at, ...)] = self._used(wanted)[row]
            if manifest.summarised:
                found = self._joined(wanted)
            else:
                found = self._write_runs(wanted, row, arrays, at)
            for name, summary in found.items():
                parts = zip(summaries.PARTS, summary.swapaxes(0, 1), strict=True)
                for part, values in parts:
                    if part != "runs" or manifest.outputs[name].blanks:
                        arrays[f"{name}_{part}"][(*at, ...)] = values[row]

    def _joined(self, wanted: Sequence[Wanted]) -> Arrays:
        """Each output's summaries, from chunks that hold summaries."""
        found = {name: self._blank(name, wanted, 3, float) for name in self.manifest.outputs}
        for rows, _, values in self._loaded(wanted):
            for name, summary in values.items():
                found[name][rows] = summaries.join(found[name][rows], summary)
        return found

    def _write_runs(
        self, wanted: Sequence[Wanted], row: np.ndarray, arrays: Mapping[str, Any], at: Any
    ) -> Arrays:
        """Write a box's runs, and give their summaries if they are random."""
        manifest, (_, fold, window) = self.manifest, box_shape(self.manifest)
        found: dict[str, np.ndarray] = {}
        used = self._used(wanted)
        for runs, values in self._windows(wanted, window):
            for name, x in values.items():
                if not manifest.random:
                    arrays[name][(*at, ...)] = x[row, 0]
                    continue
                arrays[name][(*at, slice(runs.start, runs.stop), ...)] = x[row]
                for n in range(0, len(runs), fold):
                    blanks, left = manifest.outputs[name].blanks, used - runs.start - n
                    part = summaries.summarise(x[:, n : n + fold], blanks, left)
                    found[name] = summaries.join(found[name], part) if name in found else part
        return found

    def _wanted(self, box: Mapping[str, slice]) -> tuple[list[Wanted], np.ndarray]:
        """The distinct points in a box of cells, and which of them each cell has."""
        manifest, by_job = self.store.manifest, defaultdict(list)
        for job, cells, found in manifest.locate(box):
            by_job[job].append((np.ix_(*(x - box[dim].start for dim, x in cells.items())), found))

        wanted, first = [], 0
        row = np.empty([cut.stop - cut.start for cut in box.values()], int)
        for job, parts in by_job.items():
            low, high = min(x.min() for _, x in parts), max(x.max() for _, x in parts)
            used = np.zeros(high + 1 - low, bool)
            for _, found in parts:
                used[found - low] = True
            rank = first + used.cumsum() - 1
            for places, found in parts:
                row[places] = rank[found - low]
            points, runs = unit_shape(manifest, job, manifest.points[job].shape, manifest.runs)
            shape = min(points, box_shape(manifest)[0]), runs  # More than a box would be padding.
            wanted.append(Wanted(self.store.holdings[job], low + np.flatnonzero(used), shape))
            first = rank[-1] + 1
        return wanted, row

    def _used(self, wanted: Sequence[Wanted]) -> np.ndarray:
        return np.concatenate([self.store.used(x.holdings.job)[x.numbers] for x in wanted])

    def _loaded(self, wanted: Sequence[Wanted]) -> Iterator[Loaded]:
        for piece in self.store.pieces(wanted, self._compute):
            arrays, values = piece.load(), {}
            for name, output in self.manifest.outputs.items():
                if name in arrays:
                    values[name] = self._spread(name, arrays, piece)
                elif output.notice:  # A job leaves out a notice that none of its runs can earn.
                    never = np.zeros((len(piece.rows), len(piece.runs)))
                    summarised = self.store.manifest.summarised
                    values[name] = summaries.summarise(never) if summarised else never
            yield piece.rows, piece.runs, values

    def _windows(self, wanted: Sequence[Wanted], length: int) -> Iterator[tuple[range, Arrays]]:
        """Each output of all the wanted points, for so many runs at a time."""
        manifest, loaded = self.manifest, self._loaded(wanted)
        ahead, unfinished = next(loaded, None), list[Loaded]()
        for start in range(0, manifest.runs, length):
            window = range(start, min(start + length, manifest.runs))
            dtype = manifest.attrs["precision"]
            values = {x: self._blank(x, wanted, len(window), dtype) for x in manifest.outputs}
            unfinished = [part for part in unfinished if _put(values, window, part)]
            while ahead and ahead[1].start < window.stop:
                unfinished += [ahead] * _put(values, window, ahead)
                ahead = next(loaded, None)
            yield window, values

    def _blank(self, output: str, wanted: Sequence[Wanted], runs: int, dtype: Any) -> np.ndarray:
        rows = sum(len(x.numbers) for x in wanted)
        return np.full((rows, runs, *self.manifest.own_sizes(output).values()), np.nan, dtype)

    def _spread(self, output: str, arrays: Arrays, piece: Piece) -> np.ndarray:
        """A piece of an output along the labels of the whole sweep, with NaN where it has none."""
        dims, labels = self.manifest.outputs[output].dims, self.manifest.labels
        values: Any = piece.of(arrays[output])
        if all(np.array_equal(arrays[dim], labels[dim]) for dim in dims):
            return values
        spread = np.full((*values.shape[:2], *(len(labels[dim]) for dim in dims)), np.nan)
        shared = [_shared_labels(arrays[dim], labels[dim]) for dim in dims]
        own, places = (np.ix_(*side) for side in zip(*shared, strict=True))
        into: Any = (..., *places)
        spread[into] = values[:, :, *own]
        return spread


class SoFar(Assembly):
    """An unfinished sweep as a result: the runs that all its cells have, or else what each has."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        whole = self.manifest
        self._cycle = whole.cycle
        self._runs = np.arange(1) if not whole.random else self._common_runs()
        if len(self._runs):
            self.manifest = replace(whole, runs=len(self._runs))
        else:
            outputs = {name: replace(x, blanks=True) for name, x in whole.outputs.items()}
            self.manifest = replace(whole, summarised=True, outputs=outputs)

    def dataset(self, late: Attributes) -> xr.Dataset | None:
        """The result so far, unless there is nothing to show."""
        whole, ds = self.store.manifest, self.in_memory(late, _WAIT)
        share = f"{100 * (whole.total - self.store.left()) // whole.total}% of its work"
        if self.manifest.summarised:
            counts = ds[f"{next(iter(whole.outputs))}_runs"]
            # A few runs that stop partway through a cycle would give a biased mean.
            fair = (counts % self._cycle == 0) | (counts >= min(self._cycle**2, whole.runs))
            counts = counts.where(fair & (counts > 0))
            if counts.isnull().all():
                return None
            shown = counts.notnull().any([x for x in counts.dims if x not in whole.design.sizes])
            ds, runs = ds.where(shown), int(counts.min())
            share = f"{share}, and at least {runs:,} of {whole.runs:,} runs in each cell shown"
        elif whole.random:
            ds, runs = ds.assign_coords(run=self._runs), len(self._runs)
            share = f"{runs:,} of {whole.runs:,} runs"
        else:
            runs = 1
        ds.attrs.pop("jobs", None)
        return ds.assign_attrs(runs=runs, unfinished=f"Unfinished: so far the sweep has {share}.")

    def _common_runs(self) -> np.ndarray:
        """The runs that every cell has, in whole cycles."""
        if self.manifest.summarised:
            return np.arange(0)
        held = np.zeros(self._cycle * math.ceil(self.manifest.runs / self._cycle), bool)
        held[: self.manifest.runs] = True
        for runs in {gap.runs for gap in self.store.gaps()}:
            held[runs.start : runs.stop] = False
        return np.flatnonzero(held.reshape(-1, self._cycle).all(axis=1).repeat(self._cycle))

    def _loaded(self, wanted: Sequence[Wanted]) -> Iterator[Loaded]:
        outputs = self.store.manifest.outputs
        for rows, runs, values in super()._loaded(wanted):
            if self.store.manifest.summarised:
                yield rows, runs, values
            elif self.manifest.summarised:
                summarise = summaries.summarise
                yield rows, runs, {n: summarise(x, outputs[n].blanks) for n, x in values.items()}
            elif places := range(*np.searchsorted(self._runs, [runs.start, runs.stop])):
                chosen = self._runs[places.start : places.stop] - runs.start
                yield rows, places, {name: x[:, chosen] for name, x in values.items()}


def so_far_as_result(store: Store, late: Attributes) -> xr.Dataset | None:
    """An unfinished sweep as a result, unless it has nothing to show."""
    if not store.manifest.stops:
        return SoFar(store).dataset(late)
    ds = Assembly(store).in_memory(late, _WAIT)
    del ds.attrs["jobs"]
    return ds.assign_attrs(unfinished="Unfinished: some cells are still to have more runs.")


def write_sweep(store: Store, path: Path, late: Attributes, compute: Compute | None = None) -> None:
    """Write a sweep's result."""
    Assembly(store, compute).to_file(path, late)


def result_attrs(manifest: Manifest) -> dict[str, Any]:
    """A result's attributes. Work that was begun in format 1 ends in it."""
    attrs = dict(manifest.attrs)
    if attrs["geopool_format"] == FORMAT_VERSION:
        attrs["jobs"] = json.dumps(manifest.outline())
    return attrs


def box_shape(manifest: Manifest) -> tuple[int, int, int]:
    """The cells in a box, the runs that a summary takes at once, and the runs in a window."""
    fold = min(max(VALUES // 4 // manifest.width, 1), max(FOLD, manifest.runs // FOLD))
    cells = max(VALUES // (manifest.width * (min(manifest.runs, fold) + 12)), 1)
    held = manifest.width * min(cells, manifest.design.size)
    return cells, fold, fold * max(VALUES // (held * fold), 1)


def _put(values: Arrays, window: range, part: Loaded) -> bool:
    """Copy a part's share of a window, and say whether it has later runs too."""
    rows, runs, arrays = part
    start, stop = max(runs.start, window.start), min(runs.stop, window.stop)
    for name, x in arrays.items():
        some = x[:, start - runs.start : stop - runs.start]
        values[name][rows, start - window.start : stop - window.start] = some
    return runs.stop > window.stop


def _shared_labels(own: np.ndarray, labels: np.ndarray) -> Iterable[np.ndarray]:
    """The places in each of two lists of the labels that both have."""
    kind = str if labels.dtype == object else float
    return np.intersect1d(own.astype(kind), labels.astype(kind), return_indices=True)[1:]
