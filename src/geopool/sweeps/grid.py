"""The geometry of a sweep: blocks of choices, cut into tiles of cells and ranges of runs."""

import bisect
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np


class Tiling(NamedTuple):
    """The shape of a block's units."""

    tile: tuple[int, ...]
    """A tile's length along each axis of numbers."""
    runs: int
    """The runs of each cell in one unit."""


class Box(NamedTuple):
    """Some runs of one tile. Blocks, and the tiles within a block, are numbered in C order."""

    block: int
    tile: int
    runs: range


class Shard(NamedTuple):
    """One of `of` equal shares of a sweep's units, which are dealt out in turn."""

    number: int = 1
    """From 1."""
    of: int = 1

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


WHOLE = Shard()


@dataclass(frozen=True)
class Grid:
    """The lengths of a sweep's axes, and how each block is cut."""

    choices: Mapping[str, int]
    numbers: Mapping[str, int]
    runs: int
    tilings: Sequence[Tiling]

    @property
    def cells(self) -> int:
        """The number of cells."""
        return math.prod(self.choices.values()) * math.prod(self.numbers.values())

    @property
    def units(self) -> int:
        """The number of units."""
        return self._firsts[-1]

    def tiles(self) -> Iterator[Box]:
        """Every tile, with all its runs."""
        for block in range(len(self.tilings)):
            for tile in range(math.prod(self._counts[block])):
                yield Box(block, tile, range(self.runs))

    def boxes(self, shard: Shard = WHOLE) -> Iterator[Box]:
        """A shard's units, in order."""
        return map(self.unit, range(shard.number - 1, self.units, shard.of))

    def unit(self, number: int) -> Box:
        """The unit with this number, from 0."""
        block = bisect.bisect_right(self._firsts, number) - 1
        tile, step = divmod(number - self._firsts[block], self._steps(block))
        piece = self.tilings[block].runs
        return Box(block, tile, range(step * piece, min((step + 1) * piece, self.runs)))

    def touches(self, box: Box, shard: Shard) -> bool:
        """Whether any of a box's runs belong to a shard."""
        first = self._firsts[box.block] + box.tile * self._steps(box.block)
        piece = self.tilings[box.block].runs
        low, high = first + box.runs[0] // piece, first + box.runs[-1] // piece
        return low + (shard.number - 1 - low) % shard.of <= high

    def slices(self, box: Box) -> tuple[slice, ...]:
        """A box's cells along each axis of numbers."""
        places = _unravel(box.tile, self._counts[box.block])
        cuts = zip(places, self.tilings[box.block].tile, self.numbers.values(), strict=True)
        return tuple(slice(at * piece, min((at + 1) * piece, n)) for at, piece, n in cuts)

    def index(self, box: Box) -> tuple[int | slice, ...]:
        """A box's cells along every axis."""
        return (*_unravel(box.block, tuple(self.choices.values())), *self.slices(box))

    def size(self, box: Box) -> int:
        """The runs in a box, over all its cells."""
        return math.prod(cut.stop - cut.start for cut in self.slices(box)) * len(box.runs)

    def _steps(self, block: int) -> int:
        return -(-self.runs // self.tilings[block].runs)

    @cached_property
    def _counts(self) -> list[tuple[int, ...]]:
        """By block, the tiles along each axis."""
        return [
            tuple(-(-n // piece) for n, piece in zip(self.numbers.values(), tile, strict=True))
            for tile, _ in self.tilings
        ]

    @cached_property
    def _firsts(self) -> list[int]:
        """The number of each block's first unit, and then the number of units."""
        units = (math.prod(tiles) * self._steps(n) for n, tiles in enumerate(self._counts))
        return list(itertools.accumulate(units, initial=0))


def _unravel(number: int, lengths: tuple[int, ...]) -> list[int]:
    return [int(place) for place in np.unravel_index(number, lengths)]
