"""Running a sweep from start to finish."""

import json
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from geopool import runtime
from geopool.keys import coordinate
from geopool.models.contract import Agreement
from geopool.results import check_destination, provenance, replacing
from geopool.sweeps.config import Config, resolve
from geopool.sweeps.execute import execute, workers_for
from geopool.sweeps.plan import Plan, Unit
from geopool.sweeps.selfcheck import check_unit, sample_units

Progress = Callable[[int, int], None]
"""Told the runs done so far, and the runs in all."""


def sweep(**keys: Any) -> xr.Dataset:
    """Run a model over a grid. Each key that is given a list or a range becomes a dimension.

    >>> ds = sweep(agents=5, rounds=20, bias=0.3, c=[0, 0.5], epsilon="0..2", runs=4)
    >>> ds.brier.dims
    ('c', 'epsilon', 'run')
    """
    return run_sweep(resolve(keys))


def run_sweep(config: Config, progress: Progress = lambda *_: None) -> xr.Dataset:
    """Run a sweep, and write it to `out` if that is set."""
    devices = runtime.find_devices(config.values["device"])
    plan = Plan(config, devices[0].platform)
    own: dict[str, np.ndarray] = {}
    for block in plan.blocks:
        for dim, labels in block.kernel.coords.items():
            own[dim] = np.array(list(dict.fromkeys([*own.get(dim, ()), *labels])), labels.dtype)
    shape = (*plan.choices.values(), *plan.numbers.values(), plan.runs)
    arrays = {
        name: np.full((*shape, *(len(own[d]) for d in x.dims)), np.nan, config.values["precision"])
        for name, x in plan.outputs.items()
    }

    def compute(unit: Unit) -> tuple[Unit, dict[str, np.ndarray]]:
        return unit, plan.compute(unit)

    tasks: list[Callable[[], Any]] = [partial(check_unit, plan, x) for x in sample_units(plan)]
    tasks += [partial(compute, unit) for unit in plan.units()]
    checks, done = [], 0
    for result in execute(tasks, workers_for(devices)):
        if isinstance(result, Agreement):
            checks.append(result._asdict())
            continue
        unit, outputs = result
        for name, values in outputs.items():
            view = arrays[name][
                (*unit.block.index, *unit.cells, slice(unit.runs.start, unit.runs.stop))
            ]
            labels = unit.block.kernel.coords
            places = [[list(own[d]).index(x) for x in labels[d]] for d in plan.outputs[name].dims]
            view[(..., *np.ix_(*places))] = values
        done += math.prod(unit.shape)
        progress(done, math.prod(shape))

    ds = xr.Dataset(coords={name: coordinate(axis) for name, axis in config.axes.items()} | own)
    for name, key in config.keys.items():
        if key.role != "setting" and config.values.get(name) is not None:
            ds.coords[name] = coordinate([config.values[name]])[0]
    for name, output in plan.outputs.items():
        attrs = {"long_name": output.help} | ({"better": output.better} if output.better else {})
        data = xr.DataArray(arrays[name], dims=(*config.axes, "run", *output.dims), attrs=attrs)
        ds[name] = data if plan.random else data.isel(run=0)
        if plan.random:
            ds[f"{name}_mean"] = data.astype(float).mean("run", skipna=False, keep_attrs=True)
            ds[f"{name}_sem"] = data.astype(float).std("run", ddof=1, skipna=False) / plan.runs**0.5
            ds.coords["run"] = np.arange(plan.runs)
    ds.attrs = provenance("sweep", config.recipe(), devices[0]) | {
        "model": config.model.name,
        "experiment": config.values["experiment"] or "",
        "measures": " ".join(plan.outputs),
        "runs": plan.runs,
        "self_check": json.dumps(checks),
    }
    if out := config.values["out"]:
        check_destination(out, config.recipe(), config.values["overwrite"])
        with replacing(out) as path:
            ds.to_netcdf(path, engine="netcdf4")
    return ds
