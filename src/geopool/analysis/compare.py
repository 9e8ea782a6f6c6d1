"""The difference between two settings, with an interval."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from geopool.analysis import intervals
from geopool.analysis.cells import PREFIX, Result, blocks, opened, select, setting
from geopool.analysis.intervals import LEVEL, Spread
from geopool.analysis.measures import MEASURE, Estimates, find_measure
from geopool.errors import InputError
from geopool.keys import is_axis
from geopool.tables.printing import label

KEYS = (MEASURE, LEVEL)


def compare(
    result: Result,
    first: Mapping[str, Any],
    second: Mapping[str, Any],
    measure: str | None = None,
    *,
    level: float | None = None,
    **where: Any,
) -> xr.Dataset:
    """The first setting's mean less the second's, along every dimension that they leave open.

    The second setting takes from the first whatever it does not change. The intervals from `low`
    to `high` all hold together with the chance `level` (0.95). `settled` marks those that exclude
    0, and `runs_needed` would settle a difference of the size seen four times out of five.

    >>> from geopool import sweep
    >>> ds = sweep(agents=5, rounds=20, bias=0.3, c=[0, 0.5], epsilon="0..2", runs=4)
    >>> compare(ds, {"c": 0}, {"c": 0.5}).difference.dims
    ('epsilon',)
    """
    level = LEVEL.read(level)
    first, second = ({k.removeprefix(PREFIX): v for k, v in x.items()} for x in (first, second))
    for name in second.keys() - first.keys():
        raise InputError(f"only the second setting gives {name}: give it in the first as well")
    for name, value in [*first.items(), *second.items()]:
        if is_axis(value) and name in second:
            raise InputError(f"a setting takes one value of {name}, not {value}")
    with opened(result) as ds:
        options = [key.name for key in KEYS]
        ds = select(ds, where, options)
        one, other = (
            find_measure(select(ds, x, options), measure) for x in (first, first | second)
        )
        changed = [name for name in second if label(one.ds[name]) != label(other.ds[name])]
        if "run" in changed:
            raise InputError("run is not a setting: both settings are compared on the same runs")
        if not set(changed) & set(find_measure(ds, measure).mean.dims):
            dims = ", ".join(map(str, find_measure(ds, measure).mean.dims)) or "nothing"
            raise InputError(f"the two settings are the same: {one.name} varies with {dims}")
        found = _differences(one, other, level).drop_vars(changed, errors="ignore")
    found.attrs = {
        "measure": one.name,
        "better": one.better or "",
        "first": setting(one.ds, changed),
        "second": setting(other.ds, changed),
        "level": level,
        "method": one.method,
        "runs": one.runs,
    }
    return found


def _differences(one: Estimates, other: Estimates, level: float) -> xr.Dataset:
    template = one.mean.compute()
    first, second = template.values.astype(float), other.mean.values.astype(float)
    with np.errstate(invalid="ignore"):
        difference = first - second
    rounding = one.rounding * np.nan_to_num(np.fmin(abs(first), abs(second)), posinf=0)
    found = {"first": first, "second": second, "difference": difference}

    tail = (1 - level) / (2 * difference.size)
    if one.method == "paired":
        spread, found["runs_differing"] = _paired(one, other)
    elif one.sem is not None and other.sem is not None:
        spread = intervals.unpaired(one.sem.values, other.sem.values, one.runs)
    else:
        spread = Spread(np.zeros_like(difference), np.array(1), np.array(0))
    margin = intervals.margin(spread, tail)
    settled = (abs(difference) > margin + rounding) | np.isinf(difference)
    found |= {"low": difference - margin, "high": difference + margin, "settled": settled}
    if one.method != "exact":
        real = np.where(abs(difference) > rounding, difference, 0)
        needed = intervals.runs_needed(real, spread, one.runs, tail)
        needed = np.where(settled, needed, np.maximum(needed, one.runs + 1))
        found |= {"sem": spread.sem, "runs_needed": needed}
    return xr.Dataset({name: (template.dims, x) for name, x in found.items()}, template.coords)


def _paired(one: Estimates, other: Estimates) -> tuple[Spread, np.ndarray]:
    """The spread of the differences, and how many of them are more than rounding."""
    assert one.per_run is not None and other.per_run is not None
    sem, skew, differing = (np.empty(one.mean.shape, kind) for kind in (float, float, int))
    for block in blocks(one.mean.sizes, one.runs):
        first, second = (
            runs.variable.isel(block).compute().transpose(..., "run").values.astype(float)
            for runs in (one.per_run, other.per_run)
        )
        at = tuple(block.values())
        with np.errstate(invalid="ignore"):
            sem[at], _, skew[at] = intervals.paired(first - second)
        differing[at] = (~np.isclose(first, second, one.rounding, 0)).sum(axis=-1)
    return Spread(sem, np.array(one.runs - 1), skew), differing
