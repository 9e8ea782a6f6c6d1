"""A study's work: what its stored runs leave to compute, cut into units for shards and workers."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from geopool.sweeps.checkpoint import Chunk
from geopool.sweeps.design import (
    Mesh,
    Numbers,
    Points,
    as_array,
    compact,
    distinct_rows,
    even_piece,
    mesh_size,
    tile_shape,
)
from geopool.sweeps.holdings import Gap, Holdings, Piece, Shelf, Stored, overlap
from geopool.sweeps.manifest import WHOLE, Manifest, Shard

PASSES = 32
"""A sweep goes over all its points in this many passes, so that they gain runs evenly."""

Shape = tuple[int, int]
"""The points and the runs of a batch."""


class Unit(NamedTuple):
    """The work of one batch: some runs of some points of a job."""

    job: str
    points: Mesh
    runs: range
    shape: Shape
    """What it is padded to, so that a job's units share one compilation."""

    @property
    def size(self) -> int:
        """Its runs, over all its points."""
        return mesh_size(self.points) * len(self.runs)


Compute = Callable[[Iterable[Unit]], Iterator[Chunk]]
"""Gives the chunks of some units, in their order."""


class Wanted(NamedTuple):
    """Some points of one job, and the shape in which to compute what they lack."""

    holdings: Holdings
    numbers: np.ndarray
    shape: Shape


def collect(wanted: Sequence[Wanted], runs: range, compute: Compute | None) -> Iterator[Piece]:
    """The pieces of these runs in their order, with rows counted through all the wanted points.

    What is not stored is computed, or else left out. Each piece must be loaded once, in turn.
    """
    found: list[tuple[Piece, Unit | None]] = []
    first = 0
    for holdings, numbers, shape in wanted:
        pieces, gaps = holdings.cover(numbers, runs)
        found += [(piece._replace(rows=piece.rows + first), None) for piece in pieces]
        for gap in gaps if compute else ():
            for at in range(0, len(gap.numbers), shape[0]):
                some = compact(gap.numbers[at : at + shape[0]])
                rows, points = first + np.searchsorted(numbers, as_array(some)), holdings.points
                for _, part in _steps(gap.runs, runs.start, shape[1]):
                    unit = Unit(holdings.job, points.take(some), part, shape)
                    found.append((Piece(rows, part, lambda: next(fresh).arrays), unit))
        first += len(numbers)
    found.sort(key=lambda pair: pair[0].runs.start)
    fresh = compute(unit for _, unit in found if unit) if compute else iter(())
    return (piece for piece, _ in found)


class _Task(NamedTuple):
    """A gap in one tile of points, whose units are numbered from `first` at the run `origin`."""

    job: str
    gap: Gap
    shape: Shape
    origin: int
    first: int

    def steps(self, shard: Shard, within: range | None = None) -> Iterator[tuple[int, range]]:
        """The number and the runs of each unit that is a shard's, and that starts `within`."""
        return _steps(self.gap.runs, self.origin, self.shape[1], self.first, shard, within)


class Store:
    """The work that is stored for a study: in an `earlier` result, and in a checkpoint since."""

    def __init__(
        self, manifest: Manifest, earlier: Iterable[Shelf] = (), since: Iterable[Shelf] = ()
    ) -> None:
        self.manifest = manifest
        self._earlier, self._since = _by_job(earlier), _by_job(since)

    @property
    def shelves(self) -> tuple[list[Shelf], list[Shelf]]:
        """Those of the earlier result, and those since."""
        return [*chain(*self._earlier.values())], [*chain(*self._since.values())]

    def with_chunks(self, chunks: Iterable[Chunk]) -> Self:
        """This store, with some chunks that are in memory."""
        (earlier, since), of = self.shelves, self.manifest.runs
        since += [
            Shelf(x.job, x.points, [Stored(x.runs, of, partial(dict, x.arrays))]) for x in chunks
        ]
        return type(self)(self.manifest, earlier, since)

    @cached_property
    def holdings(self) -> dict[str, Holdings]:
        """By job, all that is stored."""
        jobs = self.manifest.job
        return {job: self._holdings(job, self._earlier[job] + self._since[job]) for job in jobs}

    def evaluate(
        self,
        job: str,
        table: Mesh,
        runs: range,
        outputs: Sequence[str],
        shape: Shape,
        compute: Compute,
    ) -> dict[str, np.ndarray]:
        """Some outputs of any table of points, by row and run. Only what is not stored is computed.

        This is how a search, or anything else that chooses its points as it goes, asks for them.
        """
        points = Points([distinct_rows(table)])
        holdings = Holdings(job, points, self._since.get(job, ()), {})
        found: dict[str, np.ndarray] = {}
        for piece in collect([Wanted(holdings, np.arange(points.size), shape)], runs, compute):
            arrays, at = piece.load(), as_array(piece.runs) - runs.start
            for name in outputs:
                if name not in found:
                    found[name] = np.empty((points.size, len(runs), *arrays[name].shape[2:]))
                found[name][np.ix_(piece.rows, at)] = piece.of(arrays[name])
        return {name: values[points.find(table, {})] for name, values in found.items()}

    def used(self, job: str) -> np.ndarray:
        """The runs that each of a job's points has in the result."""
        return np.broadcast_to(self.manifest.runs, self.manifest.points[job].size)

    def pieces(self, wanted: Sequence[Wanted], compute: Compute | None) -> Iterable[Piece]:
        """`collect` for the runs that the wanted points have in the result."""
        return collect(wanted, range(self.manifest.runs), compute)

    def missing(self, shard: Shard = WHOLE) -> Iterator[Unit]:
        """A shard's units that are still to be computed, in an order that serves all points."""
        runs, points = self.manifest.runs, self.manifest.points
        width = math.ceil(runs / PASSES)
        for start in range(0, runs, width):
            for task in self._tasks[0]:
                for _, part in task.steps(shard, range(start, start + width)):
                    yield Unit(task.job, points[task.job].take(task.gap.numbers), part, task.shape)

    def fill(self, shard: Shard, compute: Compute, spared: Callable[[int], None]) -> None:  # noqa: ARG002
        """Compute all that a shard lacks. `spared` is told of any runs that prove needless."""
        deque(compute(self.missing(shard)), maxlen=0)

    def samples(self) -> list[Unit]:
        """For each job that has work left, a unit from the middle of its points."""
        by_job = defaultdict(list)
        for task in self._tasks[0]:
            by_job[task.job].append(task)
        return [self._first_unit(tasks[len(tasks) // 2]) for tasks in by_job.values()]

    def spread(self, places: Iterable[float]) -> list[Unit]:
        """The distinct units that begin the gaps at these places, from 0 to 1."""
        tasks = self._tasks[0]
        return [self._first_unit(tasks[n]) for n in {int(x * len(tasks)): 0 for x in places}]

    def share(self, shard: Shard) -> int:
        """The runs, over all points, that are dealt to a shard."""
        return Store(self.manifest, self.shelves[0]).left(shard)

    def gaps(self) -> list[Gap]:
        """All that is missing."""
        return [task.gap for task in self._tasks[0]]

    def left(self, shard: Shard = WHOLE) -> int:
        """The runs, over all points, that a shard has yet to compute."""
        if shard == WHOLE:
            return sum(len(gap.numbers) * len(gap.runs) for gap in self.gaps())
        tasks = self._tasks[0]
        return sum(len(x.gap.numbers) * len(runs) for x in tasks for _, runs in x.steps(shard))

    def busy_shards(self, shards: int) -> set[int]:
        """Of so many shards, those that have work left."""
        busy: set[int] = set()
        for task in self._tasks[0]:
            for (number, _), _ in zip(task.steps(WHOLE), range(shards), strict=False):
                busy.add(number % shards + 1)
        return busy

    @property
    def units(self) -> int:
        """How many units there are, done or not, besides the earlier result's work."""
        return self._tasks[1]

    def _first_unit(self, task: _Task) -> Unit:
        points = self.manifest.points[task.job].take(task.gap.numbers)
        return Unit(task.job, points, next(task.steps(WHOLE))[1], task.shape)

    def _holdings(self, job: str, shelves: Sequence[Shelf]) -> Holdings:
        manifest, cycle = self.manifest, self.manifest.job[job].cycle

        def usable(chunk: Stored) -> range:
            whole = min(chunk.of, manifest.runs) // cycle * cycle
            if chunk.of == manifest.runs or chunk.runs.stop <= whole:
                return chunk.runs
            return range(chunk.runs.start, 0 if manifest.summarised else whole)

        points, defaults = manifest.points[job], manifest.defaults
        return Holdings(job, points, shelves, defaults, usable, manifest.summarised)

    @cached_property
    def _tasks(self) -> tuple[list[_Task], int]:
        """The gaps, and the number of units.

        Units are numbered whatever the checkpoint holds, so that shards agree on them.
        """
        tasks, units = [], 0
        for job, holdings in self.holdings.items():
            for tiles, runs, shape in self._strips(job):
                for tile in tiles:
                    gaps = holdings.cover(tile, range(self.manifest.runs))[1]
                    parts = (Gap(x.numbers, overlap(x.runs, runs)) for x in gaps)
                    tasks += [_Task(job, x, shape, runs.start, units) for x in parts if x.runs]
                    units += math.ceil(len(runs) / shape[1])
        return tasks, units

    def _strips(self, job: str) -> Iterator[tuple[Iterable[Numbers], range, Shape]]:
        """Tiles of the points that the earlier result lacks, and then of all for further runs."""
        manifest, earlier = self.manifest, self._holdings(job, self._earlier[job])
        points, done = manifest.points[job], earlier.reach
        if done:
            gaps = (x for tile in points.tiles(2**20) for x in earlier.cover(tile, range(done))[1])
            if new := [as_array(gap.numbers) for gap in gaps]:
                numbers = np.unique(np.concatenate(new))
                shape = unit_shape(manifest, job, [len(numbers)], done)
                cuts = range(0, len(numbers), shape[0])
                yield (compact(numbers[n : n + shape[0]]) for n in cuts), range(done), shape
        if runs := range(done, manifest.runs):
            shape = unit_shape(manifest, job, points.shape, len(runs))
            yield points.tiles(shape[0]), runs, shape


def unit_shape(manifest: Manifest, job: str, lengths: Sequence[int], runs: int) -> Shape:
    """The shape of a job's units, for so many runs of a grid of points."""
    lanes = manifest.job[job].lanes
    # Summaries are smaller than runs only if a unit has many runs of each point.
    most = lanes // min(runs, math.isqrt(lanes)) if manifest.summarised else lanes
    points = math.prod(tile_shape(lengths, most))
    longest = even_piece(runs, lanes // points)
    if longest == runs:
        return points, runs
    # Slightly shorter units may come out even, so that no worker waits long for the last.
    lengths = range(longest, max(longest - 64, math.ceil(0.7 * longest) - 1), -1)
    return points, min(lengths, key=lambda n: math.ceil(runs / (2 * n)) * n)


def count_units(manifest: Manifest) -> tuple[int, int]:
    """The units of a study that begins with nothing, and the points in them all."""
    units = held = 0
    for job, points in manifest.points.items():
        width, runs = unit_shape(manifest, job, points.shape, manifest.runs)
        sides = zip(points.shape, tile_shape(points.shape, width), strict=True)
        steps = math.ceil(manifest.runs / runs)
        units += steps * math.prod(math.ceil(length / side) for length, side in sides)
        held += steps * points.size
    return units, held


def _steps(
    runs: range,
    origin: int,
    step: int,
    first: int = 0,
    shard: Shard = WHOLE,
    within: range | None = None,
) -> Iterator[tuple[int, range]]:
    """Runs cut at every `step` from `origin`, each part with its number from `first`."""
    low, high = (runs.start - origin) // step, -((origin - runs.stop) // step)
    if within is not None:
        low = max(low, -((origin - within.start) // step))
        high = min(high, -((origin - within.stop) // step))
    for n in range(low + (shard.number - 1 - first - low) % shard.of, high, shard.of):
        yield first + n, overlap(runs, range(origin + n * step, origin + (n + 1) * step))


def _by_job(shelves: Iterable[Shelf]) -> dict[str, list[Shelf]]:
    by_job = defaultdict(list)
    for shelf in shelves:
        by_job[shelf.job].append(shelf)
    return by_job
