"""The cells that no other cell beats on both of two measures."""

import math
from typing import Any

import numpy as np
import xarray as xr

from geopool.analysis.cells import Result, opened, select
from geopool.analysis.measures import BETTER, BY, MEASURE, Estimates, find_measures, read_better
from geopool.errors import InputError


def pareto_front(
    result: Result, measure: Any, *, by: Any = None, better: Any = None, **where: Any
) -> xr.Dataset:
    """Two measures' means, with `front` marking the cells that are on their Pareto front.

    `measure` is a list of two names. There is a front for each value of the dimensions `by`,
    whose default is that of `best_cells`.
    """
    with opened(result) as ds:
        chosen = select(ds, where, [MEASURE.name, BY.name, BETTER.name])
        return front_of(find_measures(chosen, measure, [2]), by, better)


def front_of(measures: list[Estimates], by: Any = None, better: Any = None) -> xr.Dataset:
    """`pareto_front` of measures that are already chosen."""
    first, second = measures
    if first.mean.dims != second.mean.dims:
        extra = ", ".join(map(str, {*first.mean.dims} ^ {*second.mean.dims}))
        raise InputError(f"only one of {first.name} and {second.name} lies along {extra}")
    signs = [m.sign(end) for m, end in zip(measures, read_better(better, 2), strict=True)]
    cells = first.summary().assign(second.summary().data_vars)

    groups = first.groups(by)
    sizes = first.grouped_sizes(groups)
    order, shape = tuple(sizes), tuple(sizes.values())
    x, y = (
        sign * Estimates(cells, m.name).mean.transpose(*order).values.astype(float)
        for sign, m in zip(signs, measures, strict=True)
    )
    rivals = math.prod(shape[len(groups) :])
    front = _undominated(x.reshape(-1, rivals), y.reshape(-1, rivals))
    cells["front"] = order, front.reshape(shape)
    cells.attrs = {
        "measures": f"{first.name} {second.name}",
        "by": " ".join(map(str, groups)),
        "runs": first.runs,
    }
    return cells.transpose(*first.mean.dims)


def _undominated(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """In each row, the points that no other is below in one way and not above in the other."""
    missing = np.isnan(x) | np.isnan(y)
    x, y = np.where(missing, np.nan, x), np.where(missing, np.nan, y)
    order = np.lexsort([y, x], axis=1)
    x, y = np.take_along_axis(x, order, axis=1), np.take_along_axis(y, order, axis=1)
    lowest = np.fmin.accumulate(y, axis=1)
    record = np.hstack([~np.isnan(y[:, :1]), y[:, 1:] < lowest[:, :-1]])
    # A copy of the last record is on the front with it.
    last = np.maximum.accumulate(np.where(record, np.arange(x.shape[1]), 0), axis=1)
    front = np.empty_like(record)
    np.put_along_axis(front, order, (y == lowest) & (x == np.take_along_axis(x, last, 1)), axis=1)
    return front
