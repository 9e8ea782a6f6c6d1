"""Jobs, batches and plans made by hand, to test a model's side of the contract."""

import numpy as np

from geopool.models import Batch, Job, find_model
from geopool.sweeps.config import resolve
from geopool.sweeps.study import Sweep


def as_on(platform, **keys):
    """A sweep with a platform's batches, blocks, schedule and programs, executed on the cores."""
    return Sweep(resolve(keys), platform).in_memory()


def job_of(model="community", runs=2, seed=0, tuned=(), objective="", **given):
    """A job in float64. Numbers that are lists vary together, along `point`."""
    model = find_model(model)
    given, more = model.prepare(given)
    values, along = {"runs": runs}, {}
    for key in (*model.keys, *more):
        axis = key.read_axis(given.get(key.name)) if key.role == "number" else None
        value = key.read(given.get(key.name)) if axis is None else axis
        is_array = key.role == "number" and not isinstance(value, str | None)
        values[key.name] = np.atleast_1d(value) if is_array else value
        along |= {} if axis is None else {key.name: "point"}
    lengths = {axis: len(values[name]) for name, axis in along.items()} | {"run": runs}
    return Job(values, seed, np.dtype(float), "cpu", lengths, along, {}, tuned, objective)


def kernel_of(model="community", **keys):
    return find_model(model).build(job_of(model, **keys))


def batch_of(job, first=0):
    """Every point of a job, in its runs from `first` on."""
    cells, runs = job.lengths.get("point", 1), np.arange(first, job.lengths["run"], dtype=np.uint32)
    numbers = {n: np.resize(x, cells) for n, x in job.values.items() if isinstance(x, np.ndarray)}
    return Batch(numbers, runs, np.ones((cells, len(runs)), bool))
