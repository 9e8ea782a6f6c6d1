"""The best cells of a result, and those that its runs cannot tell from them."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from geopool.analysis import intervals
from geopool.analysis.cells import Result, blocks, opened, select
from geopool.analysis.intervals import LEVEL
from geopool.analysis.measures import BETTER, BY, MEASURE, Measure, find_measure, read_better

KEYS = (MEASURE, BY, BETTER, LEVEL)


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
        return standings(chosen, by, *read_better(better, 1), level=level)


def standings(
    measure: Measure, by: Any = None, better: str | None = None, level: Any = None
) -> xr.Dataset:
    """`best_cells` of a measure that is already chosen."""
    level, sign, groups = LEVEL.read(level), measure.sign(better), measure.groups(by)
    order = [*groups, *(dim for dim in measure.mean.dims if dim not in groups)]
    mean = measure.mean.compute().transpose(*order)
    rivals = math.prod(mean.shape[len(groups) :])

    def by_group(values: xr.DataArray) -> np.ndarray:
        return np.asarray(values.compute().transpose(*order), float).reshape(-1, rivals)

    scores = sign * by_group(mean)
    leaders = (scores == np.fmin.reduce(scores, axis=1, keepdims=True)).argmax(1, keepdims=True)
    lead = np.take_along_axis(scores, leaders, axis=1)
    with np.errstate(invalid="ignore"):
        behind = np.where(scores == lead, 0, scores - lead)

    # The truly best cell is lost only if one of its rivals seems clearly better (Bonferroni).
    tail = (1 - level) / max(rivals - 1, 1)
    if measure.method == "paired":
        margin = _paired_margins(measure, order, leaders, rivals, tail)
    elif measure.method == "unpaired" and measure.sem is not None:
        sem = by_group(measure.sem)
        spread = intervals.unpaired(sem, np.take_along_axis(sem, leaders, axis=1), measure.runs)
        margin = intervals.margin(spread, tail)
    else:
        margin = np.full_like(scores, 0 if measure.method == "exact" else np.nan)

    best = (np.arange(rivals) == leaders) & ~np.isnan(lead)
    margin[best] = 0
    rounding = measure.rounding * np.abs(np.nan_to_num(lead, posinf=0, neginf=0))
    tied = np.isfinite(behind) & ~(behind > margin + rounding)
    found = {"behind": behind, "margin": margin, "best": best, "tied": tied}
    cells = xr.Dataset({name: (order, x.reshape(mean.shape)) for name, x in found.items()})
    cells[f"{measure.name}_mean" if measure.sem is not None else measure.name] = mean
    if measure.sem is not None:
        cells[f"{measure.name}_sem"] = measure.sem.compute()
    cells.attrs = {
        "measure": measure.name,
        "better": "low" if sign > 0 else "high",
        "by": " ".join(map(str, groups)),
        "level": level,
        "method": measure.method,
        "runs": measure.runs,
    }
    return cells.transpose(*measure.mean.dims)


def caveat(cells: xr.Dataset) -> str:
    """What being tied means for these cells."""
    sure = f"cannot be told from the best at {100 * cells.attrs['level']:g}% confidence"
    return {
        "paired": f"{sure} ({cells.attrs['runs']:,} paired runs)",
        "unpaired": f"{sure} (unpaired, since the runs were not kept)",
        "one run": "cannot be told from the best, since one run gives no error bars",
        "exact": "equal to the best",
    }[cells.attrs["method"]]


def _paired_margins(
    measure: Measure, order: list[Hashable], leaders: np.ndarray, rivals: int, tail: float
) -> np.ndarray:
    """The margin of each cell's difference from its group's leader, a block of cells at a time."""
    assert measure.per_run is not None
    sizes = {dim: measure.mean.sizes[dim] for dim in order}
    per_run = measure.per_run.variable
    margins = np.empty(math.prod(sizes.values()))

    def read(block: dict[Hashable, slice]) -> np.ndarray:
        values = per_run.isel(block).compute().transpose(*order, "run").values
        return values.astype(float, order="C").reshape(-1, measure.runs)

    start = 0
    for block in blocks(sizes, measure.runs):
        values = read(block)
        cells = start + np.arange(len(values))
        leader = cells // rivals * rivals + leaders[cells // rivals, 0]
        # A block holds whole groups, or else lies within one, whose leader may be elsewhere.
        if len(values) >= rivals:
            reference = values[leader - start]
        else:
            place = np.unravel_index(leader[0], tuple(sizes.values()))
            reference = read({d: slice(at, at + 1) for d, at in zip(order, place, strict=True)})
        with np.errstate(invalid="ignore"):
            margins[cells] = intervals.margin(intervals.paired(values - reference), tail)
        start += len(values)
    return margins.reshape(-1, rivals)
