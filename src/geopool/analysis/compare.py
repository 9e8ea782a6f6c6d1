"""The difference between two settings, with an interval."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from geopool import intervals
from geopool.analysis.cells import (
    PREFIX,
    Result,
    blocks,
    keys_along,
    opened,
    picked,
    read,
    select,
    unfinished,
)
from geopool.analysis.groups import ignored_keys
from geopool.analysis.measures import MEASURE, Estimates, find_measure
from geopool.errors import InputError
from geopool.files import require_suffix, save_result
from geopool.intervals import LEVEL, Spread
from geopool.keys import is_axis
from geopool.sweeps.manifest import RUNS_USED
from geopool.sweeps.stopping import stopping_of
from geopool.tables.printing import label

KEYS = (MEASURE, LEVEL)


def compare(
    result: Result,
    first: Mapping[str, Any],
    second: Mapping[str, Any],
    measure: str | None = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    level: float | None = None,
    **where: Any,
) -> xr.Dataset:
    """The first setting's mean less the second's, along every dimension that they leave open.

    The second setting takes from the first whatever it does not change. The intervals from `low`
    to `high` all hold together with the chance `level` (0.95). `settled` marks those that exclude
    0, and `runs_needed` would settle a difference of the size seen four times out of five.
    Along `point`, the points of the two settings are paired where their other keys agree.
    It is a result of its own, which `plot` draws, and which is saved if `out` names a netCDF file.

    >>> from geopool import sweep
    >>> ds = sweep(agents=5, rounds=20, bias=0.3, c=[0, 0.5], epsilon="0..2", runs=4)
    >>> compare(ds, {"c": 0}, {"c": 0.5}).difference.dims
    ('epsilon',)
    """
    level = LEVEL.read(level)
    if out is not None:
        require_suffix(out, [".nc"])
    if not (hasattr(first, "items") and hasattr(second, "items")):
        raise InputError('each setting must be a dict, such as {"c": 0.5}')
    first, second = ({k.removeprefix(PREFIX): v for k, v in x.items()} for x in (first, second))
    for name in second.keys() - first.keys():
        raise InputError(f"only the second setting gives {name}: give it in the first as well")
    for name, value in [*first.items(), *second.items()]:
        if is_axis(value) and name in second:
            raise InputError(f"a setting takes one value of {name}, not {value}")
    with opened(result) as ds:
        options = [key.name for key in KEYS]
        ds = select(ds, where, options)
        whole = find_measure(ds, measure)
        sides = [select(ds, x, options) for x in (first, first | second)]
        changed: list[Any] = [
            name for name in second if len({_value(side, name) for side in sides}) > 1
        ]
        if "run" in changed:
            raise InputError("run is not a setting: both settings are compared on the same runs")
        if not set(changed) & set(whole.keys):
            keys = ", ".join(map(str, whole.keys)) or "nothing"
            raise InputError(f"the two settings are the same: {whole.name} varies with {keys}")
        for dim in whole.sizes:
            if (along := keys_along(ds, dim)) and {dim, *along} & set(changed):
                sides, more = _matched(sides, dim, along, changed)
                changed = [*dict.fromkeys([*changed, *more])]
        one, other = (find_measure(side, measure) for side in sides)
        found = _differences(one, other, level).drop_vars(changed, errors="ignore")
        names = [" ".join(f"{x}={_value(side, x)}" for x in changed) for side in sides]
        alike = select(ds, {name: x for name, x in first.items() if name not in changed})
    found.difference.attrs["long_name"] = f"{one.name} at {names[0]} less that at {names[1]}"
    found.attrs = {**one.record("compare"), **unfinished(ds)} | {
        "measures": "difference",
        "measure": one.name,
        "better": one.better or "",
        "first": names[0],
        "second": names[1],
        "picked": picked(alike),
        "level": level,
        "method": one.method,
        "runs": one.runs,
    }
    if out is not None:
        save_result(found, out, overwrite)
    return found


def as_stopped(ds: xr.Dataset) -> xr.Dataset | None:
    """The comparison that a sweep's `until` names, if the result still has both its settings."""
    rule = stopping_of(ds.attrs)
    if not (rule and rule.first and rule.second) or rule.measure not in ds:
        return None
    with suppress(InputError):
        return compare(ds, rule.first, rule.second, rule.measure)
    return None


def _value(side: xr.Dataset, name: Hashable) -> str:
    return label(side[name].values.flat[0])


def _matched(
    sides: Sequence[xr.Dataset], dim: Hashable, keys: list[Hashable], changed: Sequence[Hashable]
) -> tuple[list[xr.Dataset], list[Hashable]]:
    """Two settings' points in pairs that agree in their other keys, or else one point of each.

    Also the keys in which two single points differ.
    """
    if all(side[dim].size == 1 for side in sides):
        one, other = (side.squeeze(dim) if dim in side.dims else side for side in sides)
        return [one, other], [name for name in keys if _value(one, name) != _value(other, name)]
    tables = []
    for number, side in enumerate(sides):
        ignored = ignored_keys(side)
        used = [x for x in keys if x not in changed and not (x in ignored and ignored[x].all())]
        table = pd.DataFrame({name: side[name].values for name in used}, range(side.sizes[dim]))
        # The constant column leaves something to join on where there is no other key.
        tables.append(table.assign(**{"": 0}).drop_duplicates().reset_index(names=[str(number)]))
    pairs = pd.merge(*tables)
    if pairs.empty:
        only = " and ".join(map(str, changed))
        raise InputError(
            f"no two {dim}s differ only in {only}: compare two, as in {dim}=0 vs {dim}=1"
        )
    shown = {name: (dim, pairs[name].to_numpy()) for name in keys if name in pairs}
    places = (pairs[str(number)].to_numpy() for number in range(2))
    return [x.isel({dim: at}).assign_coords(shown) for x, at in zip(sides, places, strict=True)], []


def _differences(one: Estimates, other: Estimates, level: float) -> xr.Dataset:
    template = one.mean.compute()
    parts, differing = [], []
    for block in blocks(one.sizes, one.values_per_cell):
        ours, theirs = one.evidence(block), other.evidence(block)
        *means, spread = one.versus(ours, theirs, [read(x.mean, block) for x in (one, other)])
        used = np.minimum(read(one.used, block), read(other.used, block))
        parts.append(np.broadcast_arrays(used, *means, *spread))
        if one.method == "paired":
            same = np.isclose(ours, theirs, one.rounding, 0, equal_nan=True)
            if one.stopped_early:
                same |= one.ds["run"].values.argsort().argsort() >= used[:, None]
            differing.append((~same).sum(-1))
    runs, first, second, *rest = np.hstack(parts, dtype=float)
    spread = Spread(*rest)
    with np.errstate(invalid="ignore"):
        difference = first - second
    rounding = one.rounding * np.nan_to_num(np.fmin(abs(first), abs(second)), posinf=0)
    found = {"first": first, "second": second, "difference": difference}
    found |= {"runs_differing": np.concatenate(differing)} if differing else {}
    found |= {RUNS_USED: runs.astype(int)} if one.stopped_early else {}

    tail = (1 - level) / (2 * max(int((~np.isnan(difference)).sum()), 1) * one.looks)
    margin = intervals.margin(spread, tail)
    settled = (abs(difference) > margin + rounding) | np.isinf(difference)
    found |= {"low": difference - margin, "high": difference + margin, "settled": settled}
    if one.method != "exact":
        real = np.where(abs(difference) <= rounding, 0, difference)
        needed = intervals.runs_needed(real, spread, runs, tail)
        needed = np.where(settled, needed, np.maximum(needed, runs + 1))
        found |= {"sem": spread.sem, "runs_needed": needed}
    variables = {name: (template.dims, x.reshape(template.shape)) for name, x in found.items()}
    return xr.Dataset(variables, template.coords)
