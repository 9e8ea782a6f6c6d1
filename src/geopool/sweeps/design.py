"""The cells of a study, and the distinct points that they stand for.

A cell is a place in the result. Its point is the values that a kernel reads there, so cells that
differ only in an ignored key have one point. A grid may have too many of either to list, so both
are kept as products of short tables.
"""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

POINT = "point"
"""The dimension along which the rows of a table of points lie."""

Mesh = Mapping[str, np.ndarray]
"""Some points, as each key's values. They broadcast together, and are counted in C order."""

Cells = Mapping[str, np.ndarray]
"""A box of cells, as rising places along each dimension."""

Numbers = range | np.ndarray
"""Some of a job's points, by their rising numbers."""


@dataclass(frozen=True)
class Design:
    """The value of each key in each cell."""

    coords: Mapping[str, np.ndarray]
    """Each key's labels along its dimension, or its one label."""
    along: Mapping[str, str]
    """The dimension of each key that varies, in the order of the result's."""
    batched: Collection[str]
    """The keys whose numbers share a job. Any other value sets a job apart."""

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The length of each dimension."""
        return {dim: len(self.coords[key]) for key, dim in self.along.items()}

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.sizes.values())

    @property
    def sampled(self) -> bool:
        """Whether its points were drawn, so that each has draws of its own."""
        return POINT in self.along

    @cached_property
    def groups(self) -> dict[str, list[np.ndarray]]:
        """Along each dimension, the places that make the same choices."""
        return {dim: self._groups(dim) for dim in self.sizes}

    def combinations(self, box: Mapping[str, slice] | None = None) -> Iterator[tuple[int, Cells]]:
        """Each combination of choices, by its number, with its cells. `box` limits the cells."""
        inside = []
        for dim, groups in self.groups.items():
            ends = (box[dim].start, box[dim].stop) if box else (0, self.sizes[dim])
            cut = (places[slice(*np.searchsorted(places, ends))] for places in groups)
            inside.append([(n, places) for n, places in enumerate(cut) if len(places)])
        for chosen in itertools.product(*inside):
            number = 0
            for (n, _), groups in zip(chosen, self.groups.values(), strict=True):
                number = number * len(groups) + n
            yield number, {dim: places for dim, (_, places) in zip(self.sizes, chosen, strict=True)}

    def numbers(self, key: str, cells: Cells) -> np.ndarray:
        """A key's numbers in these cells, along its own dimension."""
        labels = np.atleast_1d(self.coords[key])
        if key in self.along and len(cells[self.along[key]]) < len(labels):
            labels = labels[cells[self.along[key]]]
        return labels.astype(float) if labels.dtype == object else labels

    def mesh(self, keys: Iterable[str], cells: Cells) -> Mesh:
        """The numbers of these keys in these cells, with an axis for each dimension."""
        return {
            key: self.numbers(key, cells).reshape(
                [-1 if dim == self.along.get(key) else 1 for dim in self.sizes]
            )
            for key in keys
        }

    def points(self, keys: Sequence[str], cells: Cells) -> "Points":
        """The distinct values that these keys take together in these cells."""
        tables = []
        for dim in (None, *self.sizes):
            table = {key: self.numbers(key, cells) for key in keys if self.along.get(key) == dim}
            if table:
                tables.append(distinct_rows(table) if dim == POINT else table)
        return Points(tables)

    def _groups(self, dim: str) -> list[np.ndarray]:
        codes = [self._codes(key) for key, its in self.along.items() if its == dim]
        if not any(code.any() for code in codes):
            return [np.arange(self.sizes[dim])]
        group = np.unique(np.stack(codes, axis=1), axis=0, return_inverse=True)[1].ravel()
        return sorted(places_by_code(group), key=min)

    def _codes(self, key: str) -> np.ndarray:
        """A code for each place, which is the same where the key lets places share a job."""
        labels = self.coords[key]
        if key in self.batched and labels.dtype != object:
            return np.isnan(labels)
        words, codes = np.unique(labels.astype(str), return_inverse=True)
        shared = np.array([key in self.batched and is_number(word) for word in words])
        return np.where(shared[codes], 0, codes + 1)


class Points:
    """Every combination of one row from each of some tables, numbered in C order."""

    def __init__(self, tables: Sequence[Mesh]) -> None:
        self._tables = tables
        self.shape = tuple(mesh_size(table) for table in tables)
        self.size = math.prod(self.shape)

    def take(self, numbers: Numbers) -> Mesh:
        """Some of the points. Those of a tile take no more room than its sides."""
        if not self._tables:
            return {}
        first, last = (np.array(np.unravel_index(numbers[n], self.shape)) for n in (0, -1))
        if isinstance(numbers, range) and math.prod(np.maximum(last - first + 1, 0)) == len(
            numbers
        ):
            rows = np.ix_(*map(np.arange, first, last + 1))
        else:
            rows = np.unravel_index(as_array(numbers), self.shape)
        pairs = zip(self._tables, rows, strict=True)
        return {key: values[at] for table, at in pairs for key, values in table.items()}

    def find(self, mesh: Mesh, defaults: Mapping[str, float]) -> np.ndarray:
        """The number of each point of a mesh, or -1. A key that it lacks has its default."""
        numbers = np.zeros((), int)
        for rows, length in zip(self._rows(mesh, defaults), self.shape, strict=True):
            numbers = np.where((numbers < 0) | (rows < 0), -1, numbers * length + rows)
        return np.broadcast_to(numbers, mesh_shape(mesh))

    def holds(self, mesh: Mesh, defaults: Mapping[str, float]) -> bool:
        """Whether every point of a mesh is among these."""
        return all(rows.min() >= 0 for rows in self._rows(mesh, defaults))

    def tiles(self, most: int) -> Iterator[range]:
        """All the points, in stretches of at most so many that each form a box."""
        whole = math.prod(self.shape[self._cut_axis(most) :])
        length = self.tile_size(most)
        for start in range(0, self.size, whole):
            for at in range(start, start + whole, length):
                yield range(at, min(at + length, start + whole))

    def tile_size(self, most: int) -> int:
        """The points in the longest of the `tiles`."""
        return math.prod(tile_shape(self.shape, most))

    def _cut_axis(self, most: int) -> int:
        sides = zip(tile_shape(self.shape, most), self.shape, strict=True)
        return max((axis for axis, (side, n) in enumerate(sides) if side < n), default=0)

    def _rows(self, mesh: Mesh, defaults: Mapping[str, float]) -> Iterator[np.ndarray]:
        """In each table, the row that each point of a mesh has, or -1."""
        for table, (rows, order) in zip(self._tables, self._sorted, strict=True):
            wanted = _as_rows([mesh.get(key, defaults.get(key, np.nan)) for key in table])
            at = np.minimum(np.searchsorted(rows, wanted), len(rows) - 1)
            yield np.where(rows[at] == wanted, order[at], -1)

    @cached_property
    def _sorted(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [np.unique(_as_rows([*x.values()]), return_index=True) for x in self._tables]


def mesh_shape(mesh: Mesh) -> tuple[int, ...]:
    """The shape to which a mesh's values broadcast."""
    return np.broadcast_shapes(*(values.shape for values in mesh.values()))


def mesh_size(mesh: Mesh) -> int:
    """The number of points in a mesh."""
    return math.prod(mesh_shape(mesh))


def distinct_rows(table: Mesh) -> Mesh:
    """A table less any row that repeats an earlier one."""
    first = np.sort(np.unique(_as_rows([*table.values()]), return_index=True)[1])
    return {key: values[first] for key, values in table.items()}


def as_array(numbers: Numbers) -> np.ndarray:
    """Numbers written out."""
    return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers


def as_labels(values: np.ndarray) -> np.ndarray:
    """An array with any words in it as objects, as every coordinate has them."""
    return values.astype(object) if values.dtype.kind == "U" else values


def places_by_code(codes: np.ndarray) -> list[np.ndarray]:
    """For each distinct code, lowest first, the rising places that have it."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def compact(numbers: Numbers) -> Numbers:
    """Rising numbers as a range, if they leave none out."""
    unbroken = len(numbers) and numbers[-1] - numbers[0] == len(numbers) - 1
    return range(numbers[0], numbers[-1] + 1) if unbroken else numbers


def boxes(sizes: Mapping[Any, int], most: int) -> Iterator[dict[Any, slice]]:
    """Boxes of at most so many cells, which cover a grid in C order."""
    sides = tile_shape([*sizes.values()], most)
    cuts = (
        [slice(at, min(at + side, length)) for at in range(0, length, side)]
        for side, length in zip(sides, sizes.values(), strict=True)
    )
    return (dict(zip(sizes, box, strict=True)) for box in itertools.product(*cuts))


def tile_shape(lengths: Sequence[int], most: int) -> tuple[int, ...]:
    """The shape of a box of at most so many places that are consecutive in C order.

    >>> tile_shape([6, 11, 21], 200)
    (1, 6, 21)
    """
    sides = []
    for length in reversed(lengths):
        sides.append(even_piece(length, most))
        most = max(most // length, 1)
    return tuple(reversed(sides))


def even_piece(length: int, most: int) -> int:
    """The length of the fewest, most even pieces of at most `most`."""
    return math.ceil(length / math.ceil(length / max(most, 1)))


def is_number(label: object) -> bool:
    """Whether a label is a number, perhaps written out among words."""
    try:
        return math.isfinite(float(str(label)))
    except ValueError:
        return False


def _as_rows(columns: Sequence[np.ndarray | float]) -> np.ndarray:
    """Columns of numbers as one array that NumPy can sort and search."""
    rows = np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=float)
    if len(columns) > 1:
        rows = np.ascontiguousarray(rows).view(np.dtype((np.void, 8 * len(columns))))
    return rows[..., 0]
