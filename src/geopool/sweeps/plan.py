"""A sweep as a numbered list of units of work, fixed by its config and the kind of device.

Each combination of the choices is a block, with a kernel of its own. A block's grid of numbers is
cut into tiles, and a unit is one tile for a range of runs.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from geopool.errors import InputError
from geopool.models import Batch, Job, Kernel, Output
from geopool.sweeps.config import Config

MAX_BLOCKS = 10_000
"""The most combinations of choices in one sweep."""

BATCH_BYTES = 2**27
"""The working memory of one batch on a core."""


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
        jobs = {index: self._job(index, lengths) for index in np.ndindex(*self.choices.values())}
        kernels = {index: config.model.build(job) for index, job in jobs.items()}
        self.random = any(kernel.random for kernel in kernels.values())
        self.runs: int = config.values["runs"] if self.random else 1
        self.blocks = [self._block(index, jobs[index], kernels[index]) for index in jobs]
        self.outputs: dict[str, Output] = {
            name: output for kernel in kernels.values() for name, output in kernel.outputs.items()
        }
        self.ignored = frozenset.intersection(*(kernel.ignores for kernel in kernels.values()))
        for name in self.ignored & config.axes.keys():
            raise InputError(f"{name} cannot be an axis: nothing that you have chosen uses it")

    def units(self) -> Iterator[Unit]:
        """Every unit, in order."""
        for block in self.blocks:
            cuts = map(_cuts, self.numbers.values(), block.tile)
            for *cells, runs in itertools.product(*cuts, _cuts(self.runs, block.runs)):
                yield Unit(block, tuple(cells), range(runs.start, runs.stop))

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
            if self.config.keys[name].role == "number" and values is not None
        }
        runs = np.minimum(unit.runs.start + np.arange(block.runs), unit.runs[-1]).astype(np.uint32)
        live = np.outer(np.arange(len(cell)) < count, np.arange(block.runs) < len(unit.runs))
        return Batch(numbers, runs, live)

    def compute(self, unit: Unit) -> dict[str, np.ndarray]:
        """A unit's outputs, each in the unit's shape followed by the output's own axes."""
        results = unit.block.kernel.compute(self.batch(unit))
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
            if key.role == "number" and values[name] is not None:
                values[name] = np.atleast_1d(values[name])
        return Job(values, values["seed"], np.dtype(values["precision"]), self.platform, lengths)

    def _block(self, index: tuple[int, ...], job: Job, kernel: Kernel) -> Block:
        memory = BATCH_BYTES * (32 if self.platform == "gpu" else 1)
        room = max(min(kernel.lanes, memory // kernel.lane_bytes), 1)
        tile = []
        for length in reversed(self.numbers.values()):
            tile.append(_even_piece(length, room))
            room = room // length if tile[-1] == length and room >= length else 1
        return Block(index, job, kernel, tuple(reversed(tile)), _even_piece(self.runs, room))


def _even_piece(length: int, most: int) -> int:
    """The length of the fewest, most even pieces of at most `most`."""
    return math.ceil(length / math.ceil(length / most))


def _cuts(length: int, piece: int) -> list[slice]:
    return [slice(start, min(start + piece, length)) for start in range(0, length, piece)]
