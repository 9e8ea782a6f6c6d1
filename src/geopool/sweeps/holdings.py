"""Stored chunks, known by their points and their runs: what they cover, and what they leave out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from geopool.sweeps.design import Mesh, Numbers, Points, as_array, compact
from geopool.sweeps.manifest import Arrays


class Stored(NamedTuple):
    """A chunk that has not been read yet."""

    runs: range
    of: int
    """The `runs` of the sweep that made it, on which a last, partial cycle depends."""
    load: Callable[[], Arrays]


class Shelf(NamedTuple):
    """Stored chunks that have the same points."""

    job: str
    points: Mesh
    chunks: Sequence[Stored]


class Piece(NamedTuple):
    """A chunk's share in some wanted points."""

    rows: np.ndarray
    """Places among the wanted points."""
    runs: range
    load: Callable[[], Arrays]
    sources: Any = slice(None)
    """The same points' places in the chunk."""
    within: slice = slice(None)
    """The same runs' places in the chunk."""

    def of(self, values: np.ndarray) -> np.ndarray:
        """Its share of one of the chunk's outputs."""
        return values[:, self.within][self.sources]


class Gap(NamedTuple):
    """Runs that some points lack."""

    numbers: Numbers
    runs: range


class Holdings:
    """The stored runs of some points of one job."""

    def __init__(
        self,
        job: str,
        points: Points,
        shelves: Iterable[Shelf],
        defaults: Mapping[str, float],
        usable: Callable[[Stored], range] = lambda chunk: chunk.runs,
        summarised: bool = False,
    ) -> None:
        self.job = job
        self.points = points
        self._summarised = summarised
        self._shelves = []
        for shelf in shelves:
            numbers, sources = _located(points.find(shelf.points, defaults).ravel())
            chunks = [x._replace(runs=runs) for x in shelf.chunks if (runs := usable(x))]
            if len(numbers) and chunks:
                self._shelves.append((numbers, sources, chunks))
        self._ends = np.array([(x[0], x[-1]) for x, *_ in self._shelves]).reshape(-1, 2)

    @property
    def reach(self) -> int:
        """The run after the last that any point has."""
        return max((x.runs.stop for *_, chunks in self._shelves for x in chunks), default=0)

    def cover(self, numbers: Numbers, runs: range) -> tuple[list[Piece], list[Gap]]:
        """What there is of these runs of these points, in order of the runs, and what is missing.

        Two processes may have done the same runs. Those are taken once, from the earliest chunk.
        """
        near = (self._ends[:, 0] <= numbers[-1]) & (self._ends[:, 1] >= numbers[0])
        if not near.any():
            return [], [Gap(numbers, runs)]
        wanted, offers = as_array(numbers), []
        for held, sources, chunks in (self._shelves[n] for n in np.flatnonzero(near)):
            rows, places = _shared(wanted, as_array(held))
            places = places if sources is None else sources[places]
            for chunk in chunks if len(rows) else ():
                part, origin = overlap(chunk.runs, runs), chunk.runs.start
                if part and not self._summarised:
                    within = slice(part.start - origin, part.stop - origin)
                    offers.append(Piece(rows, part, chunk.load, places, within))
                elif part == chunk.runs:  # A summary cannot be divided.
                    offers.append(Piece(rows, part, chunk.load, places))

        pieces, gaps, reached = [], [], np.full(len(wanted), runs.start)

        def note_gaps(rows: np.ndarray, stop: int) -> None:
            behind = rows[reached[rows] < stop]
            for start in np.unique(reached[behind]):
                lacking = wanted[behind[reached[behind] == start]]
                gaps.append(Gap(compact(lacking), range(start, stop)))

        for piece in sorted(offers, key=lambda piece: (piece.runs.start, -piece.runs.stop)):
            if not (free := reached[piece.rows] <= piece.runs.start).all():
                piece = piece._replace(rows=piece.rows[free], sources=piece.sources[free])
            if len(piece.rows):
                note_gaps(piece.rows, piece.runs.start)
                reached[piece.rows] = piece.runs.stop
                pieces.append(piece)
        note_gaps(np.arange(len(wanted)), runs.stop)
        return pieces, gaps


def overlap(one: range, other: range) -> range:
    """The runs that two ranges share."""
    return range(max(one.start, other.start), min(one.stop, other.stop))


def _located(found: np.ndarray) -> tuple[Numbers, np.ndarray | None]:
    """The distinct points that were found, and where each first comes unless that is in order."""
    if found[0] >= 0 and (np.diff(found) > 0).all():
        return compact(found), None
    numbers, sources = np.unique(found, return_index=True)
    return numbers[numbers >= 0], sources[numbers >= 0]


def _shared(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places in each of two rising arrays of the numbers that both have."""
    places = np.arange(*np.searchsorted(other, [one[0], one[-1] + 1]))
    rows = np.searchsorted(one, other[places])
    both = one[rows] == other[places]
    return rows[both], places[both]
