"""One run of a sweep, rebuilt from the result's own record and checked against its scores."""

import json
import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from geopool.analysis.cells import PREFIX, Result, listing, opened, place_of, select
from geopool.analysis.measures import Estimates, measure_names
from geopool.config import Request
from geopool.devices import find_devices
from geopool.errors import GeopoolError, InputError
from geopool.files import OVERWRITE, require_suffix
from geopool.imports import RUN_CODE, reference_to, trusting
from geopool.keys import Key, Named, Number, coordinate, is_axis, label_of
from geopool.models import Job, Kernel, Model, find_model
from geopool.results import check_destination, replacing
from geopool.sweeps.config import Config, resolve
from geopool.sweeps.manifest import RUNS_USED, digest, output_attrs
from geopool.sweeps.plan import Plan, value_content
from geopool.sweeps.run import Runner
from geopool.sweeps.store import Unit
from geopool.sweeps.upgrade import DifferentError, upgraded_recipe
from geopool.tables.printing import label

RUN = Key(
    "run",
    0,
    Number(0, whole=True, words=("best", "median", "worst")),
    "its number from 0, or best, median or worst",
    "setting",
)
EVERY = Key("every", 1, Number(1, whole=True), "record only every so many rounds", "setting")
KEYS = (RUN, EVERY, RUN_CODE)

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

    The model says what a replay records besides the sweep's measures. The attribute `check` says
    whether the run was compared with the stored one, and a run that differs is an error. A rule or
    model that was given to `sweep` as a Python object may be given again, as in `update=my_rule`.
    Code that the result names is run only with `run_code`.

    >>> from geopool import sweep
    >>> ds = sweep(agents=5, rounds=20, bias=0.3, c=[0, 0.5], epsilon="0..2", runs=4)
    >>> replay(ds, c=0.5, epsilon=1, run=3).credences_by_round.dims
    ('round', 'agent', 'hypothesis')
    """
    code = {name: value for name, value in cell.items() if name == "model" or _is_code(value)}
    every = EVERY.read(every)
    with opened(result) as ds:
        if (kind := ds.attrs["geopool_kind"]) != "sweep":
            raise InputError(f"replay needs the result of a sweep, not of geopool {kind}")
        with trusting(RUN_CODE.read(run_code), named=code.values()):
            whole = _resolve(_keys(ds, code, every), cell)
        named = {name: _label(whole, name, code[name]) for name in code if name in whole.axes}
        stored = _one_cell(ds, whole, {k: v for k, v in cell.items() if k not in code} | named)
        number = _run_number(stored, RUN.read(run))
        stored = stored.sel(run=number) if "run" in stored.dims else stored

        config = _until_its_end(_narrowed(whole, stored), stored, number)
        record = config.recipe() | {"run": number}
        if out is not None:
            require_suffix(out, [".nc"])
            check_destination(out, record, OVERWRITE.read(overwrite))
        attempts = _attempts(config, whole, stored, number, every)
        rebuilt, check = _matching(attempts, stored, config.model.replay.checked)
        place = {dim: stored[dim].item() for dim in whole.design().sizes}
        place |= {"run": number} if "run" in rebuilt.coords else {}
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


def _keys(ds: xr.Dataset, code: Mapping[str, Any], every: int) -> dict[str, Any]:
    """The keys that give the result's numbers, with those that make its model show its working."""
    model = find_model(code.get("model") or json.loads(ds.attrs["config"])["model"])
    try:
        keys = upgraded_recipe(model, ds.attrs)
    except DifferentError:  # Most runs may still be the same, and the check will tell.
        keys = json.loads(ds.attrs["config"])
    table = keys.get("points")
    for name, given in code.items():
        if isinstance(table, dict) and name in table:
            sources = {reference_to(x): x for x in (given if is_axis(given) else [given])}
            table[name] = [sources.get(source, source) for source in table[name]]
        else:
            keys[name] = [given] if name in ds.dims and not is_axis(given) else given
    recording = model.replay.keys(keys, every)
    if every > 1 and not recording:
        raise InputError(f"every has no effect on a replay of {model.name}: leave it out")
    return keys | dict(recording)


def _resolve(keys: dict[str, Any], cell: Mapping[str, Any]) -> Config:
    """The sweep's config, less any rule or file that is gone and that this cell does not use."""
    try:
        return resolve(Request(keys))
    except InputError:
        words = {name: x for name, x in cell.items() if isinstance(x, str)}
        lists = {name: keys[name] for name in words if isinstance(keys.get(name), list)}
        kept = {name: [words[name]] for name in lists if words[name] in lists[name]}
        return resolve(Request(keys | kept))


def _label(config: Config, name: str, code: Any) -> Any:
    return label_of(config.keys[name].read(code[0] if is_axis(code) else code))


def _one_cell(ds: xr.Dataset, config: Config, cell: Mapping[str, Any]) -> xr.Dataset:
    dims = config.design().sizes
    for name, value in cell.items():
        if is_axis(value):
            raise InputError(f"a replay takes one value of {name}, not {value}")
        if (name := name.removeprefix(PREFIX)) in ds.dims and name not in dims:
            raise InputError(f"a replay has every {name}: leave {name} out")
    stored = select(ds, cell, [EVERY.name, RUN_CODE.name, "out", "overwrite"])
    stored = stored.squeeze([dim for dim in dims if stored.sizes.get(dim) == 1])
    if unset := [dim for dim in dims if dim in stored.dims]:
        choices = " ".join(f"{dim}={listing(stored[dim].values)}" for dim in unset)
        raise InputError(f"a replay needs one value of each of: {choices}")
    if "stopping" not in stored.attrs:
        return stored
    used = int(stored[RUNS_USED])
    stored = stored.drop_vars(RUNS_USED).assign_attrs(runs=used)
    return stored.isel(run=stored["run"].values < used) if "run" in stored.dims else stored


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
    """The config of one cell. It keeps its `runs`, on which a last, partial cycle depends."""
    values = {**whole.values, "keep_runs": True}
    for name, axis in whole.axes.items():
        if isinstance(mark := stored[name].item(), float) and math.isnan(mark):
            values[name] = None
        else:
            value = axis[place_of(name, coordinate(axis), mark)]
            values[name] = value.item() if isinstance(value, np.generic) else value
    return replace(whole, values=values, axes={}, tabled=(), written={})


def _until_its_end(config: Config, stored: xr.Dataset, run: int) -> Config:
    """The config that records a run only until it stops, if it does so by itself."""
    if config.model.replay.lasting is None:
        return config
    output, key = config.model.replay.lasting

    def ending_at(last: int) -> Config:
        return replace(config, values={**config.values, key: last})

    if output not in stored:
        stored = _compute(ending_at(0), find_devices("cpu")[0], {"run": 1}, run, 1)
    return ending_at(int(stored[output]))


def _attempts(
    config: Config, whole: Config, stored: xr.Dataset, run: int, every: int
) -> Iterator[xr.Dataset]:
    """The run computed plainly, and then in the way that the sweep may have rounded it."""
    _refuse_changed_files(whole, stored)
    device = find_devices("cpu")[0]
    yield _compute(config, device, {"run": 1}, run, every)

    if stored.attrs["platform"] == "gpu":
        with suppress(GeopoolError):
            device = find_devices("gpu")[0]
    lengths = whole.design().sizes | {"run": whole.values["runs"]}
    yield _compute(config, device, lengths, run, every)


def _refuse_changed_files(whole: Config, stored: xr.Dataset) -> None:
    then = json.loads(stored.attrs.get("identity", "{}"))
    for name, value in whole.values.items():
        is_file = isinstance(value, Named) and value.digest and name in then
        if is_file and then[name] != digest(value_content(value)):
            raise InputError(f"{name}={value.source} has changed since the sweep")


def _compute(
    config: Config, device: Any, lengths: Mapping[str, int], run: int, every: int
) -> xr.Dataset:
    """One run, from a kernel that was built for a sweep of these lengths."""

    def build(job: Job) -> Kernel:
        return config.model.build(replace(job, lengths=lengths))

    plan = Plan(replace(config, model=replace(config.model, build=build)), device.platform)
    manifest = plan.manifest(device.device_kind)
    count = max(math.prod(manifest.own_sizes(name).values()) for name in manifest.outputs)
    if count > MAX_VALUES and config.model.replay.keys(config.recipe(), every):
        least = math.ceil(count / MAX_VALUES * every)
        raise InputError(
            f"that is {count:,} numbers, but the limit is {MAX_VALUES:,}: set every={least}"
        )
    ((job, points),) = manifest.points.items()
    with Runner(plan.built, [device]) as runner:
        (chunk,) = runner.run([Unit(job, points.take(range(1)), range(run, run + 1), (1, 1))])
    ds = xr.Dataset(coords=manifest.coords() | ({"run": run} if manifest.random else {}))
    for name, output in manifest.outputs.items():
        ds[name] = output.dims, chunk.arrays[name][0, 0], output_attrs(output)
    return ds.assign_attrs(manifest.attrs, runs=1)


def _matching(
    attempts: Iterator[xr.Dataset], stored: xr.Dataset, checked: Collection[str]
) -> tuple[xr.Dataset, str]:
    """The first attempt that has the stored scores, and a sentence on the check."""
    kept = [name for name in measure_names(stored) if name in stored]
    tolerance, faults = TOLERANCE[stored.attrs["precision"]], []
    for rebuilt in attempts:
        if not kept:
            return rebuilt, "Not checked: the result kept no runs to compare it with."
        shared = [name for name in kept if name in rebuilt]
        names = [name for name in shared if name in checked] or shared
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
