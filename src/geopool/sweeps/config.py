"""A sweep's keys, read and checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from geopool.errors import InputError, unknown
from geopool.experiments import with_experiment
from geopool.imports import absolute
from geopool.keys import Key, Number, flag, one_of, source_of, text
from geopool.models import Model, find_model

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

    def recipe(self) -> dict[str, Any]:
        """The keys that decide the results, as JSON can store them and `resolve` can read them."""
        running = {key.name for key in RUNNING_KEYS}
        chosen = {**self.values, **self.axes}
        names = [name for name in self.keys if name not in running and chosen[name] is not None]
        return {"model": self.model_source} | {name: source_of(chosen[name]) for name in names}


def resolve(given: Mapping[str, Any], extra: Sequence[Key] = ()) -> Config:
    """Read a sweep's keys, and any `extra` keys of the command that runs it."""
    keys = with_experiment(given)
    source = keys.pop("model", None) or "community"
    model = find_model(source)
    keys, added = model.prepare(keys)
    known = {key.name: key for key in (*model.keys, *added, *RESULT_KEYS, *RUNNING_KEYS, *extra)}
    if len(known) < sum(map(len, (model.keys, added, RESULT_KEYS, RUNNING_KEYS, extra))):
        taken = {key.name for key in (*RESULT_KEYS, *RUNNING_KEYS, *extra)}
        clash = [key.name for key in (*model.keys, *added) if key.name in taken]
        raise InputError(f"model {model.name} has a key whose name is taken: {' '.join(clash)}")
    for name in keys.keys() - known.keys():
        raise unknown("key", name, ["model", *known])

    values, axes = {}, {}
    for name, key in sorted(known.items(), key=lambda item: item[1].role == "number"):
        axis = key.read_axis(keys.get(name))
        if axis is None:
            values[name] = key.read(keys.get(name))
        else:
            axes[name] = axis
    values["precision"] = values["precision"] or model.precision
    return Config(
        model, absolute(source) if isinstance(source, str) else model.name, known, values, axes
    )
