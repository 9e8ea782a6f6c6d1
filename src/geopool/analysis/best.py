"""The best cells of a result by one measure or two, and those that its runs cannot rule out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from geopool import intervals
from geopool.analysis.cells import Block, Result, opened, read, select, unfinished
from geopool.analysis.groups import BY, Groups
from geopool.analysis.measures import (
    BETTER,
    MEASURE,
    Contrast,
    Estimates,
    find_measure,
    find_measures,
    read_better,
)
from geopool.errors import InputError
from geopool.intervals import LEVEL, rival_tail
from geopool.sweeps.design import POINT
from geopool.sweeps.sampling import drawn_by

KEYS = (MEASURE, BY, BETTER, LEVEL)

_TRIED = np.array([4, 0, 8, 2, 6, 1, 3, 5, 7]) / 8
"""Where, among the front's cells that beat a cell's means, lie those that it is tested against.

Testing against them all could take quadratic time. Leaving some out can only keep a cell tied.
"""


def best_cells(
    result: Result,
    measure: str | None = None,
    *,
    by: Any = None,
    better: str | None = None,
    level: float | None = None,
    **where: Any,
) -> xr.Dataset:
    """Each cell's standing among those that share its values of the keys `by`.

    `best` marks the best mean, and `behind` is the distance from it. `tied` marks the cells that
    are no more than their `margin` behind: the truly best cell of a group is among them with the
    chance `level` (0.95). Unset, `by` is whatever sets the problem, as the model says.
    `repeat` marks cells that differ from an earlier one only in keys that they ignore. They share
    its standing, and are not counted as rivals.

    >>> from geopool import sweep
    >>> ds = sweep(agents=5, rounds=20, bias=0.3, c=[0, 0.5], epsilon="0..2", runs=4)
    >>> cells = best_cells(ds)
    >>> int(cells.best.sum()), bool(cells.tied.where(cells.best).min())
    (1, True)
    """
    with opened(result) as ds:
        chosen = find_measure(select(ds, where, [key.name for key in KEYS]), measure)
        return Contest(chosen, by, better, level).standings()


def pareto_front(
    result: Result,
    measure: Any,
    *,
    by: Any = None,
    better: Any = None,
    level: float | None = None,
    **where: Any,
) -> xr.Dataset:
    """Two measures' means, with `front` marking the cells that are on the means' Pareto front.

    `tied` marks those and every other cell that the runs cannot rule out: a cell of the true front
    is among them with the chance `level` (0.95). `measure` is a list of two names. There is a front
    for each value of the keys `by`. That and `repeat` are as in `best_cells`.
    """
    with opened(result) as ds:
        chosen = select(ds, where, [key.name for key in KEYS])
        return Front(find_measures(chosen, measure, [2]), by, better, level).standings()


class Standing(NamedTuple):
    """The cells of a block."""

    cell: np.ndarray
    group: np.ndarray
    rivals: np.ndarray
    """The cells of its group that are ranked: those that have a value, and repeat no other."""
    repeat: np.ndarray
    behind: np.ndarray
    margin: np.ndarray
    best: np.ndarray
    tied: np.ndarray


class Contest:
    """The ranking of a measure's cells within their groups, a block at a time."""

    def __init__(self, measure: Estimates, by: Any = None, better: Any = None, level: Any = None):
        self.measure = measure
        self.level: float = LEVEL.read(level)
        self.sign = measure.sign(*read_better(better, 1))
        self.groups = Groups(measure, by)
        self.caveat = _caveat(measure, self.level, "best")

    def standings(self) -> xr.Dataset:
        """Every cell's standing, with its mean."""
        kinds = {"behind": float, "margin": float, "best": bool, "tied": bool, "repeat": bool}
        whole = {name: np.empty(self.measure.template.size, kind) for name, kind in kinds.items()}
        for numbers, blocks in self.groups.passes():
            for standing in self.judge(numbers, blocks):
                for name, values in whole.items():
                    values[standing.cell] = getattr(standing, name)
        cells = _as_dataset(self, [self.measure], whole)
        return cells.assign_attrs(
            measure=self.measure.name, better="low" if self.sign > 0 else "high"
        )

    def judge(self, numbers: range, blocks: Sequence[Block]) -> Iterator[Standing]:
        """The standings in one of the groups' `passes`."""
        groups, measure = self.groups, self.measure
        lead, leader, rivals = self._leaders(numbers, blocks)
        reference = groups.evidence(measure, blocks, leader)
        for block in blocks:
            cell, group = groups.cells(block), groups.numbers(block)
            own = group - numbers.start
            means = read(measure.mean, block), self.sign * lead[own]
            found = measure.versus(measure.evidence(block), reference[own], means)
            behind, margin, beaten = _gaps(
                measure, found, self.sign, rival_tail(self.level, rivals[own])
            )
            tied = ~beaten & ~np.isnan(behind)
            best = tied & (cell == leader[own])
            repeat, margin = read(groups.repeats, block), np.where(best, 0, margin)
            yield Standing(cell, group, rivals[own], repeat, behind, margin, best, tied)

    def _leaders(self, numbers: range, blocks: Sequence[Block]) -> tuple[np.ndarray, ...]:
        """Each group's lowest score, the first cell that has it, and the cells that it ranks."""
        lead, rivals = np.full(len(numbers), np.nan), np.zeros(len(numbers), int)
        leader = np.full(len(numbers), self.groups.cells(blocks[0])[0])
        for block, lasted in zip(blocks, self._lasting(numbers, blocks), strict=True):
            scores = self.sign * read(self.measure.mean, block).astype(float)
            ranked = ~np.isnan(scores) & ~read(self.groups.repeats, block)
            cell, own = self.groups.cells(block), self.groups.numbers(block) - numbers.start
            rivals += np.bincount(own[ranked], minlength=len(numbers))
            cell, own, scores = (x[ranked & lasted] for x in (cell, own, scores))
            before = lead.copy()
            np.fmin.at(lead, own, scores)
            leads = (scores == lead[own]) & (scores != before[own])
            improved, first = np.unique(own[leads], return_index=True)
            leader[improved] = cell[leads][first]
        return lead, leader, rivals

    def _lasting(self, numbers: range, blocks: Sequence[Block]) -> list[Any]:
        """By block, the cells that `until=best` has not dropped from their group."""
        if not (self.measure.stopping and self.measure.stopping.best):
            return [True] * len(blocks)
        most = np.zeros(len(numbers), int)
        each = [
            (self.groups.numbers(x) - numbers.start, read(self.measure.used, x)) for x in blocks
        ]
        for own, used in each:
            np.maximum.at(most, own, used)
        return [used == most[own] for own, used in each]


class Front:
    """The Pareto front of two measures, in each group of their cells."""

    def __init__(
        self, measures: Sequence[Estimates], by: Any = None, better: Any = None, level: Any = None
    ):
        first, second = self.measures = measures
        if extra := ", ".join(map(str, first.sizes.keys() ^ second.sizes.keys())):
            raise InputError(f"only one of {first.name} and {second.name} lies along {extra}")
        self.level: float = LEVEL.read(level)
        self.signs = [m.sign(end) for m, end in zip(measures, read_better(better, 2), strict=True)]
        # Cells are repeats only if both measures bear that out.
        both = (Groups(measure, by) for measure in measures)
        self.groups = min(both, key=lambda groups: groups.repeats.ndim)
        self.caveat = _caveat(first, self.level, "front")

    def standings(self) -> xr.Dataset:
        """Every cell's standing, with its means."""
        parts = [self._judge(blocks) for _, blocks in self.groups.passes()]
        marks = dict(zip(("front", "tied", "repeat"), np.hstack(parts), strict=True))
        cells = _as_dataset(self, self.measures, marks)
        return cells.assign_attrs(measures=" ".join(measure.name for measure in self.measures))

    def _judge(self, blocks: Sequence[Block]) -> np.ndarray:
        """Which cells of a pass are on the front, which are tied, and which are repeats."""
        groups, offset = self.groups, self.groups.cells(blocks[0])[0]
        group = np.concatenate([groups.numbers(block) for block in blocks])
        repeat = np.concatenate([read(groups.repeats, block) for block in blocks])
        means = [np.concatenate([read(m.mean, block) for block in blocks]) for m in self.measures]
        scores = np.array(means, float) * np.array(self.signs)[:, None]
        tied = ~np.isnan(scores).any(axis=0)
        if not tied.any():
            return np.stack([tied, tied, repeat])
        front, corners, first, last = _undominated(scores[0], scores[1], group)
        own = group - group.min()
        rivals = np.bincount(own, tied & ~repeat)[own]
        references = [groups.evidence(m, blocks, offset + corners) for m in self.measures]

        for block in blocks:
            cells = groups.cells(block) - offset
            evidence = [measure.evidence(block) for measure in self.measures]
            tried = first[cells] + np.rint(np.outer(_TRIED, (last - first)[cells])).astype(int)
            for turn, rival in enumerate(tried):
                ask = tied[cells] & ~front[cells] & (rival != tried[:turn]).all(axis=0)
                at, tail = cells[ask], rival_tail(self.level, rivals[cells[ask]])
                worse, no_better = np.zeros(len(at), bool), np.ones(len(at), bool)
                for n, measure in enumerate(self.measures):
                    pair = means[n][at], means[n][corners[rival[ask]]]
                    found = measure.versus(evidence[n][ask], references[n][rival[ask]], pair)
                    behind, margin, beaten = _gaps(measure, found, self.signs[n], tail)
                    worse |= beaten
                    no_better &= beaten | (behind >= np.where(found.spread.sem == 0, 0, margin))
                tied[at] = ~(worse & no_better)
        return np.stack([front & ~repeat, tied, repeat])


def _undominated(x: np.ndarray, y: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, ...]:
    """The points that no other of their group is below in one way and not above in the other.

    Also the front's distinct points in order, and for each point the first and last of those that
    are not above it in either way.
    """
    order = np.lexsort([y, x, group])
    order = order[~np.isnan(x[order]) & ~np.isnan(y[order])]
    # With each group wholly below the last, one running minimum serves them all.
    height = np.unique(y[order], return_inverse=True)[1] - group[order] * len(order)
    lowest = np.minimum.accumulate(height)
    is_corner = np.concatenate([[True], height[1:] < lowest[:-1]])
    corners = order[is_corner]
    front, first, last = (np.zeros(len(x), kind) for kind in (bool, int, int))
    first[order] = np.searchsorted(-height[is_corner], -height)
    last[order] = np.cumsum(is_corner) - 1
    front[order] = (height == lowest) & (x[order] == x[corners[last[order]]])
    return front, corners, first, last


def _gaps(
    measure: Estimates, found: Contrast, sign: int, tail: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How far cells are behind others, their margins, and which are beaten beyond doubt."""
    scores, lead = (sign * x.astype(float) for x in (found.first, found.second))
    exact = measure.method == "exact"
    margin = found.spread.sem if exact else intervals.margin(found.spread, tail / measure.looks)
    behind, beaten = intervals.gaps(scores, lead, margin, measure.rounding)
    return behind, margin, beaten


def _caveat(measure: Estimates, level: float, goal: str) -> str:
    """What it means for a cell to be tied."""
    sure = f"cannot be told from the {goal} at {100 * level:g}% confidence"
    own_draws = POINT in measure.sizes and drawn_by(measure.ds.attrs)
    return {
        "paired": f"{sure} ({measure.sampling} {'paired ' * (not own_draws)}runs)",
        "unpaired": f"{sure} (unpaired, since the runs were not kept)",
        "one run": f"cannot be told from the {goal}, since one run gives no error bars",
        "exact": f"equal to the {goal}",
    }[measure.method]


def _as_dataset(
    ranking: Contest | Front, measures: Sequence[Estimates], marks: Mapping[str, np.ndarray]
) -> xr.Dataset:
    first, sizes = measures[0], ranking.groups.sizes
    cells = xr.Dataset({name: x for m in measures for name, x in m.summary().items()}).compute()
    for name, values in marks.items():
        cells[name] = tuple(sizes), values.reshape(tuple(sizes.values()))
    cells.attrs = unfinished(first.ds) | {
        "by": " ".join(map(str, ranking.groups.by)),
        "level": ranking.level,
        "method": first.method,
        "runs": first.runs,
        "tied": ranking.caveat,
    }
    return cells.transpose(*first.sizes)
