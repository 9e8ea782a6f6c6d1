"""A sweep's keys, read and checked."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from geopool.config import Request, from_python
from geopool.errors import InputError, unknown
from geopool.imports import absolute
from geopool.keys import Key, Number, flag, one_of, source_of, text
from geopool.models import Model, find_model
from geopool.sweeps.grid import Shard

MAX_SHARDS = 10_000

LONG_AXIS = 1000
"""The length past which a range is recorded as it was written, and not value by value."""

RESULT_KEYS = (
    Key("runs", 50, Number(1, 2**31, whole=True), "random runs of each cell", "setting"),
    Key("seed", 0, Number(0, 2**63 - 1, whole=True), "the seed of every draw", "setting"),
    Key("precision", None, one_of("float32", "float64"), "float32 or float64", "setting"),
)
"""The keys of every model that decide its results."""

RUNNING_KEYS = (
    Key("experiment", None, text, "a shipped experiment, or a YAML file of keys", "setting"),
    Key("device", "auto", one_of("auto", "cpu", "gpu"), "auto, cpu or gpu", "setting"),
    Key("out", None, text, "the netCDF file to write", "setting"),
    Key("overwrite", False, flag, "replace a different result at out", "setting"),
)
"""The keys that say how and where a sweep is run."""


def _read_shard(given: Any) -> Shard:
    if found := re.fullmatch(r"(\d{1,9})/(\d{1,9})", str(given).strip()):
        shard = Shard(int(found[1]), int(found[2]))
        if 1 <= shard.number <= shard.of <= MAX_SHARDS:
            return shard
    raise ValueError(f"must be like 2/8, numbered from 1, of at most {MAX_SHARDS:,}, not {given}")


SWEEP_KEYS = (
    Key("keep_runs", True, flag, "store every run, and not only the summaries", "setting"),
    Key("checkpoint", True, flag, "keep finished work beside out, to resume from", "setting"),
    Key("shard", None, _read_shard, "run one share, such as 2/8, for geopool merge", "setting"),
    Key("dry_run", False, flag, "only estimate the memory, disk and time", "setting"),
)
"""The keys that a sweep has, and a search does not."""


@dataclass(frozen=True)
class Config:
    """A model, with a value or an axis for each key."""

    model: Model
    model_source: str
    keys: Mapping[str, Key]
    values: Mapping[str, Any]
    """The keys that have one value."""
    axes: Mapping[str, Sequence[Any] | np.ndarray]
    """The keys that have a list, in the order of the result's dimensions: choices, then numbers."""
    ranges: Mapping[str, str] = field(default_factory=dict)
    """The long axes that were given as ranges."""

    @property
    def keep_runs(self) -> bool:
        """Whether the result holds each run."""
        return bool(self.values.get("keep_runs", True))

    def deciding(self) -> dict[str, Any]:
        """The value or axis of each set key that decides the results."""
        running = {key.name for key in (*RUNNING_KEYS, *SWEEP_KEYS)}
        chosen = {**self.values, **self.axes}
        names = [name for name in self.keys if name not in running and chosen[name] is not None]
        summarised = {} if self.keep_runs else {"keep_runs": False}
        return {name: chosen[name] for name in names} | summarised

    def recipe(self) -> dict[str, Any]:
        """The keys that decide the results, as JSON can store them and `resolve` can read them."""
        chosen = self.deciding() | {n: x for n, x in self.ranges.items() if n in self.axes}
        return {"model": self.model_source} | {name: source_of(x) for name, x in chosen.items()}


def resolve(given: Request | Mapping[str, Any], extra: Sequence[Key] = SWEEP_KEYS) -> Config:
    """Read a model's keys, and the `extra` keys of the command that runs it."""
    request = given if isinstance(given, Request) else from_python(given)
    keys = request.keys | {"experiment": request.experiment}
    source = keys.pop("model", None) or "community"
    model = find_model(source)
    keys, added = model.prepare(keys)
    known = {key.name: key for key in (*model.keys, *added, *RESULT_KEYS, *RUNNING_KEYS, *extra)}
    if len(known) < sum(map(len, (model.keys, added, RESULT_KEYS, RUNNING_KEYS, extra))):
        taken = {key.name for key in (*RESULT_KEYS, *RUNNING_KEYS, *extra)}
        clash = [key.name for key in (*model.keys, *added) if key.name in taken]
        raise InputError(f"model {model.name} has a key whose name is taken: {' '.join(clash)}")
    for name in sorted(keys.keys() - known.keys(), key=lambda name: name != "parameter"):
        if name == "parameter" and extra is SWEEP_KEYS:
            raise InputError("parameter is a key of geopool tune, and not of a sweep")
        raise unknown("key", name, ["model", *known])

    values, axes = {}, {}
    for name, key in sorted(known.items(), key=lambda item: item[1].role == "number"):
        axis = key.read_axis(keys.get(name))
        if axis is None:
            values[name] = key.read(keys.get(name))
        else:
            axes[name] = axis
    values["precision"] = values["precision"] or model.precision
    long = (name for name, axis in axes.items() if len(axis) > LONG_AXIS)
    ranges = {name: keys[name] for name in long if isinstance(keys[name], str)}
    reference = absolute(source) if isinstance(source, str) else model.name
    return Config(model, reference, known, values, axes, ranges)
