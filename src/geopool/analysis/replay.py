"""One run of a sweep, rebuilt from the result's own record and checked against its scores."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from geopool.analysis.cells import PREFIX, Result, listing, opened, place_of, select
from geopool.analysis.measures import Estimates, measure_names
from geopool.devices import find_devices, running_on
from geopool.errors import GeopoolError, InputError
from geopool.files import OVERWRITE, require_suffix
from geopool.imports import trusting
from geopool.keys import Key, Named, Number, coordinate, flag, is_axis, list_of
from geopool.models import Model
from geopool.results import check_destination, replacing
from geopool.sweeps.config import Config, resolve
from geopool.sweeps.describe import describe, identity
from geopool.sweeps.plan import Plan
from geopool.tables.printing import label

RUN = Key(
    "run",
    0,
    Number(0, whole=True, words=("best", "median", "worst")),
    "its number from 0, or best, median or worst",
    "setting",
)
EVERY = Key("every", 1, Number(1, whole=True), "save the credences every so many rounds", "setting")
RUN_CODE = Key("run_code", False, flag, "run any own rule or model that it names", "setting")

MAX_VALUES = 100_000_000
"""The most numbers that a replay may record."""

TOLERANCE = {"float32": 1e-3, "float64": 1e-8}
"""How far, relatively, rounding may take a rebuilt score from the stored one."""


def replay(
    result: Result,
    out: str | Path | None = None,
    *,
    run: int | str | None = None,
    every: int | None = None,
    run_code: bool = False,
    overwrite: bool = False,
    **cell: Any,
) -> xr.Dataset:
    """Rebuild one run of one cell, and write it to `out` if that is set.

    A community's replay has `credences_by_round` and `camps_by_round`. The attribute `check` says
    whether the run was compared with the stored one, and a run that differs is an error. A rule or
    model that was given to `sweep` as a Python object may be given again, as in `update=my_rule`.
    Code that the result names is run only with `run_code`.

    >>> from geopool import sweep
    >>> ds = sweep(agents=5, rounds=20, bias=0.3, c=[0, 0.5], epsilon="0..2", runs=4)
    >>> replay(ds, c=0.5, epsilon=1, run=3).credences_by_round.dims
    ('round', 'agent', 'hypothesis')
    """
    code = {name: value for name, value in cell.items() if _is_code(value)}
    with opened(result) as ds:
        if (kind := ds.attrs["geopool_kind"]) != "sweep":
            raise InputError(f"replay needs the result of a sweep, not of geopool {kind}")
        recipe, every = json.loads(ds.attrs["config"]), EVERY.read(every)
        keys = recipe | {n: [x] if n in ds.dims and not is_axis(x) else x for n, x in code.items()}
        with trusting(RUN_CODE.read(run_code)):
            whole = _resolve(keys | _recording(ds, keys, every), cell)
        named = {name: coordinate(whole.axes[name])[0] for name in code if name in whole.axes}
        stored = _one_cell(ds, whole, {k: v for k, v in cell.items() if k not in code} | named)
        number = _run_number(stored, RUN.read(run))
        stored = stored.sel(run=number) if "run" in stored.dims else stored

        config = _narrowed(whole, stored)
        record = config.recipe() | {"runs": recipe["runs"], "run": number}
        if out is not None:
            require_suffix(out, [".nc"])
            check_destination(out, record, OVERWRITE.read(overwrite))
        rebuilt, check = _matching(_attempts(config, whole, stored, number), stored)
        place = {name: rebuilt[name].item() for name in (*whole.axes, "run") if name in rebuilt}
        rebuilt.attrs |= {
            "geopool_kind": "replay",
            "config": json.dumps(record),
            "sweep": ds.attrs["config"],
            "cell": json.dumps(place | ({"every": every} if every > 1 else {})),
            "check": check,
        }
    if out is not None:
        with replacing(out) as path:
            rebuilt.to_netcdf(path, engine="netcdf4")
    return rebuilt


def _is_code(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_code, value))
    return callable(value) or isinstance(value, Model)


def _resolve(keys: dict[str, Any], cell: Mapping[str, Any]) -> Config:
    """The sweep's config, less any rule or file that is gone and that this cell does not use."""
    try:
        return resolve(keys)
    except InputError:
        words = {name: x for name, x in cell.items() if isinstance(x, str)}
        lists = {name: keys[name] for name in words if isinstance(keys.get(name), list)}
        return resolve(keys | {name: [words[name]] for name in lists if words[name] in lists[name]})


def _recording(ds: xr.Dataset, recipe: Mapping[str, Any], every: int) -> dict[str, Any]:
    """The keys that make a community show its working."""
    if ds.attrs["model"] != "community":
        return {}
    measures = list_of(lambda measure: measure)(recipe["measures"])
    added = [name for name in ("camps", "credences") if name not in measures]
    return {"measures": [*measures, *added], "record_every": every}


def _one_cell(ds: xr.Dataset, config: Config, cell: Mapping[str, Any]) -> xr.Dataset:
    for name, value in cell.items():
        if is_axis(value):
            raise InputError(f"a replay takes one value of {name}, not {value}")
        if (name := name.removeprefix(PREFIX)) in ds.dims and name not in config.axes:
            raise InputError(f"a replay has every {name}: leave {name} out")
    stored = select(ds, cell, [EVERY.name, RUN_CODE.name, "out", "overwrite"])
    stored = stored.squeeze([name for name in config.axes if stored.sizes.get(name) == 1])
    if unset := [name for name in config.axes if name in stored.dims]:
        choices = " ".join(f"{name}={listing(stored[name].values)}" for name in unset)
        raise InputError(f"a replay needs one value of each of: {choices}")
    return stored


def _run_number(stored: xr.Dataset, run: Any) -> int:
    first = Estimates(stored, measure_names(stored)[0])
    if isinstance(run, str):
        if first.per_run is None or first.per_run.dims != ("run",) or first.better is None:
            raise InputError(f"run={run} needs a stored score for each run: give a run's number")
        ranked = np.argsort(first.sign() * first.per_run.values, kind="stable")
        return int(stored["run"][ranked[{"best": 0, "median": len(ranked) // 2, "worst": -1}[run]]])
    if "run" in stored.coords:
        runs = np.atleast_1d(stored["run"].values)
        return int(runs[place_of("run", runs, run)])
    if run >= first.runs:
        raise InputError(f"run={run} is not in the result, which has run=0..{first.runs - 1}")
    return int(run)


def _narrowed(whole: Config, stored: xr.Dataset) -> Config:
    """The config of one run of one cell."""
    values = {**whole.values, "runs": 1, "keep_runs": True}
    for name, axis in whole.axes.items():
        value = axis[place_of(name, coordinate(axis), stored[name].item())]
        values[name] = value.item() if isinstance(value, np.generic) else value
    return replace(whole, values=values, axes={})


def _attempts(config: Config, whole: Config, stored: xr.Dataset, run: int) -> Iterator[xr.Dataset]:
    """The run computed plainly, and then in the ways that the sweep may have rounded it."""
    device = find_devices("cpu")[0]
    plan = Plan(config, "cpu")
    _refuse_changed_files(plan, whole, stored)
    if config.model.name == "community":
        _refuse_long(plan)
    yield _compute(plan, device, run)

    device = find_devices("auto" if stored.attrs["platform"] == "gpu" else "cpu")[0]
    plan = Plan(config, device.platform)
    (block,) = plan.blocks
    lengths = {name: len(axis) for name, axis in whole.axes.items()} | {"run": whole.values["runs"]}
    kernel = config.model.build(replace(block.job, lengths=lengths))
    plan.blocks = [replace(block, kernel=kernel)]
    yield _compute(plan, device, run)


def _refuse_changed_files(plan: Plan, whole: Config, stored: xr.Dataset) -> None:
    then, now = json.loads(stored.attrs.get("identity", "{}")), identity(plan)
    for name, value in whole.values.items():
        if isinstance(value, Named) and value.digest and then.get(name, now[name]) != now[name]:
            raise InputError(f"{name}={value.source} has changed since the sweep")


def _refuse_long(plan: Plan) -> None:
    count = max(np.prod([len(plan.labels[d]) for d in x.dims]) for x in plan.outputs.values())
    if count > MAX_VALUES:
        least = int(np.ceil(count / MAX_VALUES * plan.config.values["record_every"]))
        raise InputError(
            f"that is {count:,} credences, but the limit is {MAX_VALUES:,}: set every={least}"
        )


def _compute(plan: Plan, device: Any, run: int) -> xr.Dataset:
    with running_on(device):
        outputs = plan.compute(replace(next(plan.units()), runs=range(run, run + 1)))
    layout = describe(plan, device)
    ds = xr.Dataset(coords={**layout.coords, **({"run": run} if plan.random else {})})
    for name, output in plan.outputs.items():
        better = {"better": output.better} if output.better else {}
        ds[name] = output.dims, outputs[name][0], {"long_name": output.help, **better}
    return ds.assign_attrs(layout.attrs)


def _matching(attempts: Iterator[xr.Dataset], stored: xr.Dataset) -> tuple[xr.Dataset, str]:
    """The first attempt that has the stored scores, and a sentence on the check."""
    kept = [name for name in measure_names(stored) if name in stored]
    tolerance, faults = TOLERANCE[stored.attrs["precision"]], []
    for rebuilt in attempts:
        if not kept:
            return rebuilt, "Not checked: the result kept no runs to compare it with."
        shared = [name for name in kept if name in rebuilt]
        # A community's other measures count agents past thresholds, where rounding can tip one.
        names = shared[:1] if stored.attrs["model"] == "community" else shared
        pairs = {name: xr.align(stored[name], rebuilt[name]) for name in names}
        errors = {
            name: ~np.isclose(old, new, tolerance, tolerance**2, equal_nan=True)
            for name, (old, new) in pairs.items()
        }
        name = next((name for name in names if errors[name].any()), names[0])
        old, new = (label(x.values.flat[errors[name].argmax()]) for x in pairs[name])
        if not errors[name].any():
            return rebuilt, f"Checked: {name} is {new}, and the result has {old}."
        faults.append(f"the replay gives {name} = {new}, but the result has {old}")
    raise GeopoolError(
        f"{faults[0]}. A rule, a table or geopool has changed since the sweep, or else rounding "
        "decided a tie in this run: try another run"
    )
