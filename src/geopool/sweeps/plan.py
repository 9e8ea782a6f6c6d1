"""A sweep as a numbered list of units of work, fixed by its config and the kind of device.

Each combination of the choices is a block, with a kernel of its own. A block's grid of numbers is
cut into tiles, and a unit is one tile for a range of runs.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from geopool.errors import InputError
from geopool.models import Batch, Job, Kernel, Output
from geopool.sweeps.config import Config
from geopool.sweeps.grid import Box, Grid, Tiling

MAX_BLOCKS = 10_000
"""The most combinations of choices in one sweep."""

BATCH_BYTES = 2**27
"""The working memory of one batch on a core."""

Compute = Callable[[Batch], Mapping[str, Any]]


@dataclass(frozen=True)
class Block:
    """One combination of the choices."""

    index: tuple[int, ...]
    """Its place along each axis of choices."""
    job: Job
    kernel: Kernel
    tile: tuple[int, ...]
    """A tile's length along each axis of numbers."""
    runs: int
    """The runs of each cell in one unit."""


@dataclass(frozen=True)
class Unit:
    """A tile of one block's cells, for a range of runs."""

    block: Block
    cells: tuple[slice, ...]
    """Along each axis of numbers."""
    runs: range

    @property
    def shape(self) -> tuple[int, ...]:
        """Its length along each axis of numbers, and then in runs."""
        return (*(part.stop - part.start for part in self.cells), len(self.runs))


class Plan:
    """The blocks and units of a sweep. Making it validates every block, and computes nothing."""

    def __init__(self, config: Config, platform: str) -> None:
        self.config = config
        self.platform = platform
        lengths = {name: len(axis) for name, axis in config.axes.items()}
        self.numbers = {
            name: n for name, n in lengths.items() if config.keys[name].role == "number"
        }
        self.choices = {name: n for name, n in lengths.items() if name not in self.numbers}
        if (count := math.prod(self.choices.values())) > MAX_BLOCKS:
            names = " × ".join(self.choices)
            raise InputError(f"{names} has {count:,} combinations, but the limit is {MAX_BLOCKS:,}")

        lengths["run"] = config.values["runs"]
        self._jobs = {at: self._job(at, lengths) for at in np.ndindex(*self.choices.values())}
        self._kernels = kernels = [config.model.build(job) for job in self._jobs.values()]
        self.random = any(kernel.random for kernel in kernels)
        self.runs: int = config.values["runs"] if self.random else 1
        self.outputs: dict[str, Output] = {
            name: output for kernel in kernels for name, output in kernel.outputs.items()
        }
        self.labels = _all_labels(kernels)
        self._stored = sum(
            math.prod(len(self.labels[dim]) for dim in x.dims) for x in self.outputs.values()
        )
        self.cut([self.tiling(kernel) for kernel in kernels])
        self.ignored = frozenset.intersection(*(frozenset(kernel.ignores) for kernel in kernels))
        for name in self.ignored & config.axes.keys():
            raise InputError(f"{name} cannot be an axis: nothing that you have chosen uses it")

    def cut(self, tilings: Sequence[Tiling]) -> None:
        """Give each block's units a shape. A resumed sweep keeps the shapes that it began with."""
        blocks = zip(self._jobs.items(), self._kernels, tilings, strict=True)
        self.blocks = [Block(*placed, kernel, *tiling) for placed, kernel, tiling in blocks]
        self.grid = Grid(self.choices, self.numbers, self.runs, tuple(tilings))

    def tiling(self, kernel: Kernel, tile: tuple[int, ...] | None = None) -> Tiling:
        """The shape of a good unit for a kernel, with this tile if one is given."""
        memory = BATCH_BYTES * (32 if self.platform == "gpu" else 1)
        room = max(min(kernel.lanes, memory // self.lane_bytes(kernel)), 1)
        if tile is None:
            # Summaries are smaller than runs only if a unit has many runs of each cell.
            cells = room if self.config.keep_runs else room // min(self.runs, math.isqrt(room))
            tile = _tile(list(self.numbers.values()), cells)
        return Tiling(tile, _even_piece(self.runs, max(room // math.prod(tile), 1)))

    def lane_bytes(self, kernel: Kernel) -> int:
        """The memory of one run in a batch, on the device or on its way to the result."""
        return max(kernel.lane_bytes, 24 * self._stored)

    def units(self) -> Iterator[Unit]:
        """Every unit, in order."""
        return map(self.unit, self.grid.boxes())

    def unit(self, box: Box) -> Unit:
        """The unit that computes a box, which must have no more runs than its block's units."""
        return Unit(self.blocks[box.block], self.grid.slices(box), box.runs)

    def batch(self, unit: Unit) -> Batch:
        """A unit's inputs, padded to its block's shape with copies of its last cell and run."""
        block, count = unit.block, math.prod(unit.shape[:-1])
        cell = np.minimum(np.arange(math.prod(block.tile)), count - 1)
        places = np.unravel_index(cell, unit.shape[:-1]) if unit.cells else ()
        place = {
            name: at + cut.start
            for name, at, cut in zip(self.numbers, places, unit.cells, strict=True)
        }
        numbers = {
            name: values[place.get(name, np.zeros_like(cell))]
            for name, values in block.job.values.items()
            if self.config.keys[name].role == "number" and isinstance(values, np.ndarray)
        }
        runs = np.minimum(unit.runs.start + np.arange(block.runs), unit.runs[-1]).astype(np.uint32)
        live = np.outer(np.arange(len(cell)) < count, np.arange(block.runs) < len(unit.runs))
        return Batch(numbers, runs, live)

    def compute(self, unit: Unit, how: Compute | None = None) -> dict[str, np.ndarray]:
        """A unit's outputs, each in the unit's shape followed by the output's own axes."""
        results = (how or unit.block.kernel.compute)(self.batch(unit))
        cells, runs = math.prod(unit.shape[:-1]), len(unit.runs)
        arrays = {name: np.asarray(results[name]) for name in unit.block.kernel.outputs}
        return {
            name: x[:cells, :runs].reshape(unit.shape + x.shape[2:]) for name, x in arrays.items()
        }

    def _job(self, index: tuple[int, ...], lengths: Mapping[str, int]) -> Job:
        config = self.config
        values: dict[str, Any] = {**config.values, **config.axes}
        values |= {
            name: config.axes[name][at] for name, at in zip(self.choices, index, strict=True)
        }
        for name, key in config.keys.items():
            if key.role == "number" and not isinstance(values[name], str | None):
                values[name] = np.atleast_1d(values[name])
        along, dtype = {name: name for name in config.axes}, np.dtype(values["precision"])
        choices = {name: list(config.axes[name]) for name in self.choices}
        return Job(values, values["seed"], dtype, self.platform, lengths, along, choices)


def _all_labels(kernels: Sequence[Kernel]) -> dict[str, np.ndarray]:
    """Along each of the outputs' own axes, the labels that any kernel has."""
    labels: dict[str, np.ndarray] = {}
    for kernel in kernels:
        for dim in dict.fromkeys(dim for output in kernel.outputs.values() for dim in output.dims):
            own = np.asarray(kernel.coords[dim])
            known = labels.setdefault(dim, own)
            if not np.array_equal(known, own):
                both = dict.fromkeys([*known.tolist(), *own.tolist()])
                if known.dtype.kind in "iuf" and own.dtype.kind in "iuf":
                    labels[dim] = np.array(sorted(both))
                else:
                    labels[dim] = np.array([*dict.fromkeys(map(str, both))], object)
    return labels


def _tile(lengths: Sequence[int], cells: int) -> tuple[int, ...]:
    """A tile of at most so many cells, which lie next to each other in the result."""
    tile = []
    for length in reversed(lengths):
        tile.append(_even_piece(length, cells))
        cells = max(cells // length, 1)
    return tuple(reversed(tile))


def _even_piece(length: int, most: int) -> int:
    """The length of the fewest, most even pieces of at most `most`."""
    return math.ceil(length / math.ceil(length / most))
