"""The best cells of a result, and those that its runs cannot tell from them."""

import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from geopool.analysis import intervals
from geopool.analysis.cells import Result, blocks, opened, select
from geopool.analysis.intervals import LEVEL
from geopool.analysis.measures import BETTER, BY, MEASURE, Estimates, find_measure, read_better

KEYS = (MEASURE, BY, BETTER, LEVEL)

Block = Mapping[Hashable, slice]


def best_cells(
    result: Result,
    measure: str | None = None,
    *,
    by: Any = None,
    better: str | None = None,
    level: float | None = None,
    **where: Any,
) -> xr.Dataset:
    """Each cell's standing among those that share its values of the dimensions `by`.

    `best` marks the best mean, and `behind` is the distance from it. `tied` marks the cells that
    are no more than their `margin` behind: the truly best cell of a group is among them with the
    chance `level` (0.95). Unset, `by` is whatever sets the problem, such as `bias` and `agents`.

    >>> from geopool import sweep
    >>> ds = sweep(agents=5, rounds=20, bias=0.3, c=[0, 0.5], epsilon="0..2", runs=4)
    >>> cells = best_cells(ds)
    >>> int(cells.best.sum()), bool(cells.tied.where(cells.best).min())
    (1, True)
    """
    with opened(result) as ds:
        chosen = find_measure(select(ds, where, [key.name for key in KEYS]), measure)
        return Contest(chosen, by, better, level).standings()


class Standing(NamedTuple):
    """Some consecutive cells, as whole groups by row or as part of one group."""

    behind: np.ndarray
    margin: np.ndarray
    best: np.ndarray
    tied: np.ndarray


class Contest:
    """A measure's cells as groups of rivals, numbered by group and then by rival."""

    def __init__(self, measure: Estimates, by: Any = None, better: Any = None, level: Any = None):
        self.measure = measure
        self.level: float = LEVEL.read(level)
        self.sign = measure.sign(*read_better(better, 1))
        self.by = measure.groups(by)
        self.sizes = measure.grouped_sizes(self.by)
        self.rivals = math.prod(list(self.sizes.values())[len(self.by) :])

    @property
    def caveat(self) -> str:
        """What it means for a cell to be tied."""
        sure = f"cannot be told from the best at {100 * self.level:g}% confidence"
        return {
            "paired": f"{sure} ({self.measure.runs:,} paired runs)",
            "unpaired": f"{sure} (unpaired, since the runs were not kept)",
            "one run": "cannot be told from the best, since one run gives no error bars",
            "exact": "equal to the best",
        }[self.measure.method]

    def standings(self) -> xr.Dataset:
        """Every cell's standing, with its mean."""
        measure, shape = self.measure, tuple(self.sizes.values())
        whole = [np.empty(math.prod(shape), kind) for kind in (float, float, bool, bool)]
        for start, standing in self.scan():
            for values, part in zip(whole, standing, strict=True):
                values[start : start + part.size] = part.ravel()
        cells = measure.summary()
        for name, values in zip(Standing._fields, whole, strict=True):
            cells[name] = tuple(self.sizes), values.reshape(shape)
        cells.attrs = {
            "measure": measure.name,
            "better": "low" if self.sign > 0 else "high",
            "by": " ".join(map(str, self.by)),
            "level": self.level,
            "method": measure.method,
            "runs": measure.runs,
            "tied": self.caveat,
        }
        return cells.transpose(*measure.mean.dims)

    def scan(self) -> Iterator[tuple[int, Standing]]:
        """Every cell's standing, a block at a time, each with the number of its first cell."""
        start, leader = 0, np.zeros((1, 1), int)
        for block in blocks(self.sizes, self.measure.runs if self._paired else 1):
            scores = self.sign * self._read(self.measure.mean, block)
            evidence = self._evidence(block, scores)
            if len(scores) >= self.rivals:
                scores = scores.reshape(-1, self.rivals)
                evidence = evidence.reshape(*scores.shape, -1)
                leader = _lowest(scores)
                lead = np.take_along_axis(scores, leader, axis=1)
                reference = np.take_along_axis(evidence, leader[..., None], axis=1)
            else:
                scores, evidence = scores.T, evidence[None]
                if start % self.rivals == 0:
                    leader, lead, reference = self._find_leader(start, block)
            rival = start % self.rivals + np.arange(scores.shape[1])
            yield start, self._judge(scores, lead, rival == leader, evidence, reference)
            start += scores.size

    @property
    def _paired(self) -> bool:
        return self.measure.method == "paired"

    def _read(self, data: xr.DataArray, block: Block) -> np.ndarray:
        """A block's values, by cell and run."""
        values = data.variable.isel(block).compute().transpose(*self.sizes, ...).values
        return values.astype(float, order="C").reshape(-1, data.sizes.get("run", 1))

    def _evidence(self, block: Block, scores: np.ndarray) -> np.ndarray:
        """What a block's margins come from: its runs, or else its standard errors."""
        source = self.measure.per_run if self._paired else self.measure.sem
        return scores if source is None else self._read(source, block)

    def _find_leader(self, start: int, first: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The place, score and evidence of the best of a group that fills more than one block."""
        group = {dim: first[dim] for dim in self.by}
        candidates, seen = [], 0
        for block in blocks({dim: n for dim, n in self.sizes.items() if dim not in group}):
            scores = self.sign * self._read(self.measure.mean, group | block).T
            at = _lowest(scores).item()
            candidates.append((seen + at, scores[0, at]))
            seen += scores.size
        leader, lead = candidates[_lowest(np.array([[x for _, x in candidates]])).item()]
        place = np.unravel_index(start + leader, tuple(self.sizes.values()))
        cell = {dim: slice(at, at + 1) for dim, at in zip(self.sizes, place, strict=True)}
        return np.array([[leader]]), np.array([[lead]]), self._evidence(cell, np.zeros((1, 1)))

    def _judge(
        self,
        scores: np.ndarray,
        lead: np.ndarray,
        best: np.ndarray,
        evidence: np.ndarray,
        reference: np.ndarray,
    ) -> Standing:
        # The truly best cell is lost only if one of its rivals seems clearly better (Bonferroni).
        tail = (1 - self.level) / max(self.rivals - 1, 1)
        with np.errstate(invalid="ignore"):
            behind = np.where(scores == lead, 0, scores - lead)
            if self._paired:
                margin = intervals.margin(intervals.paired(evidence - reference), tail)
            elif self.measure.method == "unpaired":
                spread = intervals.unpaired(evidence[..., 0], reference[..., 0], self.measure.runs)
                margin = intervals.margin(spread, tail)
            else:
                margin = np.full_like(scores, 0 if self.measure.method == "exact" else np.nan)
        rounding = self.measure.rounding * np.abs(np.nan_to_num(lead, posinf=0, neginf=0))
        behind[behind <= rounding] = 0
        tied = np.isfinite(behind) & ~(behind > margin + rounding)
        return Standing(behind, np.where(best, 0, margin), best & tied, tied)


def _lowest(scores: np.ndarray) -> np.ndarray:
    """Where each row's lowest score first comes, passing over NaN."""
    return (scores == np.fmin.reduce(scores, axis=1, keepdims=True)).argmax(axis=1, keepdims=True)
