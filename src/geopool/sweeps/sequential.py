"""The work of a sweep whose cells stop early, which follows from the runs that it has so far.

Stored runs are looked at just as fresh ones are, so a sweep that is begun again, merged or asked
for its status retraces its decisions. Points that decide one another's fate are a team, and lie in
one block. Shards are dealt whole blocks.
"""

__lazy_modules__ = ["scipy.sparse", "scipy.sparse.csgraph"]

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from geopool import intervals
from geopool.sweeps import summaries
from geopool.sweeps.design import compact, even_piece, places_by_code
from geopool.sweeps.holdings import Piece, Shelf
from geopool.sweeps.manifest import WHOLE, Manifest, Shard
from geopool.sweeps.stopping import is_precise, judge, stopping_of
from geopool.sweeps.store import Compute, Shape, Store, Unit, Wanted, collect

MOST_BLOCKS = 256
"""More blocks would serve more shards, but their last units would be emptier."""

BATCHES = 32
"""A block has at least so many batches of work if none of its points stops."""

VALUES = 2**22
"""About how many numbers are compared at once."""


def store_for(
    manifest: Manifest, earlier: Iterable[Shelf] = (), since: Iterable[Shelf] = ()
) -> Store:
    """The store of any study."""
    return (Sequential if manifest.stops else Store)(manifest, earlier, since)


class Sequential(Store):
    """The stored work of a sweep with `sem` or `until`. Points are numbered through all jobs."""

    def __init__(
        self, manifest: Manifest, earlier: Iterable[Shelf] = (), since: Iterable[Shelf] = ()
    ) -> None:
        super().__init__(manifest, earlier, since)
        rule = stopping_of(manifest.attrs)
        assert rule is not None
        self.rule = rule
        self._jobs = [*manifest.points]
        self._starts = np.cumsum([0, *(points.size for points in manifest.points.values())])

    def fill(self, shard: Shard, compute: Compute, spared: Callable[[int], None]) -> None:
        self._advance(shard, compute, spared)

    def _advance(
        self,
        shard: Shard = WHOLE,
        compute: Compute | None = None,
        spared: Callable[[int], None] = lambda _: None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take a shard's points from look to look, computing what they lack if that is allowed.

        It gives each point's runs, and whether it wants more. `spared` is told the runs saved.
        """
        rule, block = self.rule, self._block
        used, wanting = np.zeros(len(block), int), self._dealt_to(shard)
        playing, (team, member) = np.flatnonzero(wanting), self._teams
        team, member = team[wanting[member]], member[wanting[member]]
        rivals = np.bincount(team)
        seen = np.zeros((len(playing), 0 if rule.compares else 3), self._dtype)
        for runs in rule.stages:
            if not len(playing):
                break
            seen, whole = self._add_runs(seen, playing, runs, compute)
            ready = ~np.isin(block[playing], block[playing[~whole]])
            playing, seen = playing[ready], seen[ready]
            used[playing] = runs.stop
            if runs.stop == rule.looks[-1]:
                going = np.zeros(len(playing), bool)
            elif rule.compares:
                here = np.isin(member, playing)
                team, member = team[here], member[here]
                decide = self._contend if rule.best else self._differ
                stays = decide(seen, team, np.searchsorted(playing, member), rivals)
                team, member = team[stays], member[stays]
                going = np.isin(playing, member)
            else:
                going = ~is_precise(rule, seen, runs.stop)
            wanting[playing[~going]] = False
            if compute:
                new = self._retraced[1][playing[~going]]
                spared(int(new.sum()) * (rule.looks[-1] - runs.stop))
            playing, seen = playing[going], seen[going]
        return used, wanting

    def used(self, job: str) -> np.ndarray:
        at = self._jobs.index(job)
        return self._retraced[0][self._starts[at] : self._starts[at + 1]]

    def pieces(self, wanted: Sequence[Wanted], compute: Compute | None) -> Iterable[Piece]:
        """Each point as far as it went, look by look."""
        pieces, first = list[Piece](), 0
        for one in wanted:
            used = self.used(one.holdings.job)[one.numbers]
            for runs in (x for x in self.rule.stages if x.stop <= used.max()):
                rows = np.flatnonzero(used >= runs.stop)
                found = collect([one._replace(numbers=one.numbers[rows])], runs, compute)
                pieces += [piece._replace(rows=first + rows[piece.rows]) for piece in found]
            first += len(used)
        return sorted(pieces, key=lambda piece: piece.runs.start)

    def left(self, shard: Shard = WHOLE) -> int:
        """The most runs that a shard may yet compute."""
        used, wanting = self._retraced
        return int((self.manifest.runs - used[wanting & self._dealt_to(shard)]).sum())

    def share(self, shard: Shard) -> int:
        return int(self._dealt_to(shard).sum()) * self.manifest.runs

    def busy_shards(self, shards: int) -> set[int]:
        return {*(np.unique(self._block[self._retraced[1]] % shards) + 1).tolist()}

    @property
    def units(self) -> int:
        """How many blocks there are to deal out."""
        return int(self._block.max()) + 1

    def samples(self) -> list[Unit]:
        runs, by_job = range(self.rule.looks[0]), defaultdict(list)
        for wanted, _ in self._wanted(np.arange(len(self._block)), runs):
            by_job[wanted.holdings.job].append(wanted)
        middles = (several[len(several) // 2] for several in by_job.values())
        return [
            Unit(held.job, held.points.take(compact(numbers[: shape[0]])), runs[: shape[1]], shape)
            for held, numbers, shape in middles
        ]

    def _dealt_to(self, shard: Shard) -> np.ndarray:
        return self._block % shard.of == shard.number - 1

    @cached_property
    def _retraced(self) -> tuple[np.ndarray, np.ndarray]:
        return self._advance()

    @property
    def _dtype(self) -> np.dtype:
        return np.dtype(self.manifest.attrs["precision"] if self.rule.compares else float)

    # What is compared with what

    @cached_property
    def _teams(self) -> tuple[np.ndarray, np.ndarray]:
        """The points that are judged together, as a rising number of a team for each member."""
        design, rule = self.manifest.design, self.rule
        if not rule.compares:
            return np.zeros(0, int), np.zeros(0, int)
        point = np.empty([*design.sizes.values()], int)
        for job, cells, found in self.manifest.locate():
            point[np.ix_(*cells.values())] = self._starts[self._jobs.index(job)] + found

        if rule.first and rule.second:
            sides = [point[self._place(x)].ravel() for x in (rule.first, rule.second)]
            pairs = np.unique(np.sort(sides, axis=0).T, axis=0)
            apart = pairs[:, 0] != pairs[:, 1]
            pairs = pairs[apart]
            return np.arange(len(pairs)).repeat(2), pairs.ravel()
        group = np.zeros_like(point)
        for key in design.along.keys() & self.manifest.attrs["problem"].split():
            codes = np.unique(design.coords[key].astype(str), return_inverse=True)[1]
            shape = [-1 if dim == design.along[key] else 1 for dim in design.sizes]
            group = np.unique(group * len(codes) + codes.reshape(shape), return_inverse=True)[1]
        return np.divmod(np.unique(group * self._starts[-1] + point), self._starts[-1])

    def _place(self, labels: Mapping[str, object]) -> tuple[int | slice, ...]:
        design = self.manifest.design
        places = {key: [*map(str, design.coords[key])].index(str(x)) for key, x in labels.items()}
        return tuple(places.get(dim, slice(None)) for dim in design.sizes)

    @cached_property
    def _block(self) -> np.ndarray:
        """Each point's block."""
        (team, member), count = self._teams, int(self._starts[-1])
        links = coo_array(
            (np.ones(len(team)), (member, member[team.searchsorted(team)])), [count] * 2
        )
        linked = connected_components(links, directed=False)[1]
        lanes = max(job.lanes for job in self.manifest.jobs)
        least = math.ceil(max(count / MOST_BLOCKS, BATCHES * lanes / self.manifest.runs))
        sizes = np.bincount(linked)
        return np.unique((sizes.cumsum() - sizes) // least, return_inverse=True)[1][linked]

    # A look

    def _contend(
        self, runs: np.ndarray, team: np.ndarray, row: np.ndarray, rivals: np.ndarray
    ) -> np.ndarray:
        """Which members may still be their team's best, unless that is known well enough."""
        low = self.manifest.outputs[self.rule.measure].better == "low"
        scores = intervals.moments(runs)[0][row] * (1 if low else -1)
        leader = row[np.lexsort([scores, team])][team.searchsorted(team)]
        tail = intervals.rival_tail(intervals.LEVEL.default, rivals[team])
        beaten, known = self._judge(runs, row, leader, tail)
        doubtful = team[~beaten & ~known & (row != leader)]
        return ~beaten & np.isin(team, doubtful)

    def _differ(
        self, runs: np.ndarray, _: np.ndarray, row: np.ndarray, __: np.ndarray
    ) -> np.ndarray:
        """Which members are of a pair whose sign is unsettled."""
        design, first = self.manifest.design, self.rule.first or {}
        # All the cells of the comparison count, as they do when it is made of the result.
        cells = design.size // math.prod(design.sizes[key] for key in first)
        tail = (1 - intervals.LEVEL.default) / (2 * cells)
        settled, known = self._judge(runs, row[::2], row[1::2], tail)
        return ~(settled | known).repeat(2)

    def _judge(
        self, runs: np.ndarray, ours: np.ndarray, theirs: np.ndarray, tail: np.ndarray | float
    ) -> np.ndarray:
        found, step = np.zeros((2, len(ours)), bool), max(VALUES // runs.shape[1], 1)
        tail = np.broadcast_to(tail, len(ours))
        for some in (slice(at, at + step) for at in range(0, len(ours), step)):
            pair = runs[ours[some]], runs[theirs[some]]
            found[:, some] = judge(self.rule, *pair, tail[some], intervals.rounding(self._dtype))
        return found

    def _add_runs(
        self, seen: np.ndarray, points: np.ndarray, runs: range, compute: Compute | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Some points' runs, or else summaries, with these added. Also which have them all."""
        name, summarised = self.rule.measure, self.manifest.summarised
        wanted, places = zip(*self._wanted(points, runs), strict=True)
        place, count = np.concatenate(places), np.zeros(len(points), int)
        fresh = np.full((len(points), 3 if summarised else len(runs)), np.nan, self._dtype)
        for piece in collect(wanted, runs, compute):
            rows, arrays = place[piece.rows], piece.load()
            count[rows] += len(piece.runs)
            if name in arrays and summarised:
                fresh[rows] = summaries.join(fresh[rows], piece.of(arrays[name]))
            elif name in arrays:
                start = piece.runs.start - runs.start
                fresh[rows, start : start + len(piece.runs)] = piece.of(arrays[name])
        if self.rule.compares:
            return np.hstack([seen, fresh]), count == len(runs)
        if not summarised:
            fresh = summaries.summarise(fresh, self.manifest.outputs[name].blanks)
        return summaries.join(seen, fresh), count == len(runs)

    def _wanted(self, points: np.ndarray, runs: range) -> Iterator[tuple[Wanted, np.ndarray]]:
        """Some points by block and job, with their places among those given."""
        job = self._starts.searchsorted(points, "right") - 1
        for places in places_by_code(self._block[points] * len(self._jobs) + job):
            at = job[places[0]]
            shape = self._shape(at, len(places), len(runs))
            numbers = points[places] - self._starts[at]
            yield Wanted(self.holdings[self._jobs[at]], numbers, shape), places

    def _shape(self, job: int, points: int, runs: int) -> Shape:
        """The shape for some work of one block. Each new shape costs a compilation."""
        info = self.manifest.job[self._jobs[job]]
        if info.skips_padding:
            # Padding still takes memory, so a long job has a narrow shape for its last few points.
            lanes, widest = max(info.lanes // 4, 1), self._widest[job]
            width = even_piece(widest, lanes // self.rule.looks[0])
            if points <= width // 4 and widest * self.manifest.runs > 8 * info.lanes:
                width = max(width // 8, 1)
            return width, max(min(lanes // width, self.manifest.runs // 3), 1)
        points, runs = (4 ** math.ceil(math.log2(n) / 2) for n in (points, runs))
        points = min(points, info.lanes)
        return points, max(min(runs, info.lanes // points), 1)

    @cached_property
    def _widest(self) -> list[int]:
        """By job, the most points that it has in any block."""
        return [int(np.bincount(x).max()) for x in np.split(self._block, self._starts[1:-1])]
