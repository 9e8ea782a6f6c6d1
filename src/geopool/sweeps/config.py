"""A study's keys, read and checked."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from geopool.config import Request, from_python
from geopool.errors import InputError, unknown
from geopool.imports import absolute
from geopool.keys import Key, Number, coordinate, flag, is_axis, is_unset, one_of, source_of, text
from geopool.models import DEFAULT, Model, find_model
from geopool.sweeps import sampling
from geopool.sweeps.design import POINT, Design
from geopool.sweeps.manifest import Shard
from geopool.sweeps.table import distinct, read_column, refuse_repeated_rows, take_table

MAX_SHARDS = 10_000

LONG_AXIS = 1000
"""The length past which a range or a file of points is recorded as it was given."""

RESULT_KEYS = (
    Key("runs", 50, Number(1, 2**31, whole=True), "random runs of each cell", "setting"),
    Key("seed", 0, Number(0, 2**63 - 1, whole=True), "the seed of every draw", "setting"),
    Key("precision", None, one_of("float32", "float64"), "float32 or float64", "setting"),
)
"""The keys of every model that decide its results."""


def _read_shard(given: Any) -> Shard:
    if found := re.fullmatch(r"(\d{1,9})/(\d{1,9})", str(given).strip()):
        shard = Shard(int(found[1]), int(found[2]))
        if 1 <= shard.number <= shard.of <= MAX_SHARDS:
            return shard
    raise ValueError(f"must be like 2/8, numbered from 1, of at most {MAX_SHARDS:,}, not {given}")


PROGRESS = Key("progress", None, flag, "show it; unset, commands and notebooks do", "setting")

RUNNING_KEYS = (
    Key("points", None, text, "a table with a row per setting and a column per key", "setting"),
    sampling.SAMPLES,
    sampling.DESIGN,
    Key("experiment", None, text, "a shipped experiment, or a YAML file of keys", "setting"),
    Key("device", "auto", one_of("auto", "cpu", "gpu"), "auto, cpu or gpu", "setting"),
    Key("out", None, text, "the netCDF file to write", "setting"),
    Key("overwrite", False, flag, "replace a different result at out", "setting"),
    Key("shard", None, _read_shard, "run one share, such as 2/8, for geopool merge", "setting"),
    PROGRESS,
)
"""The keys that say how and where any study is run."""


def _read_until(given: Any) -> str:
    until, setting = " ".join(text(given).split()), r"\w+=\S+( \w+=\S+)*"
    if not re.fullmatch(f"best|{setting} vs {setting}", until):
        raise ValueError(f"must be best, or like 'update=expl vs update=bayes', not {given}")
    return until


SEM = Key("sem", None, Number(0, above=True), "stop a cell at this standard error", "setting")
UNTIL = Key(
    "until",
    None,
    _read_until,
    "best drops beaten cells; 'c=0 vs c=1' stops where that sign is settled",
    "setting",
)
STOP_ON = Key("stop_on", None, text, "the measure of sem and until; unset is the first", "setting")

_YIELDING = (sampling.SAMPLES, sampling.DESIGN, SEM, UNTIL, STOP_ON, PROGRESS)
"""A model may have a key of its own with one of these common names, and then it has the name."""

SWEEP_KEYS = (
    SEM,
    UNTIL,
    STOP_ON,
    Key("keep_runs", True, flag, "store every run, and not only the summaries", "setting"),
    Key("checkpoint", True, flag, "keep finished work beside out, to resume from", "setting"),
    Key("dry_run", False, flag, "only estimate the memory, disk and time", "setting"),
)
"""The keys that a sweep has, and a search does not."""

Column = Sequence[Any] | np.ndarray


@dataclass(frozen=True)
class Config:
    """A model, with a value or an axis for each key."""

    model: Model
    model_source: str
    keys: Mapping[str, Key]
    values: Mapping[str, Any]
    """The keys that have one value."""
    axes: Mapping[str, Column]
    """The keys that vary, in the order of the result's dimensions: points, choices, numbers."""
    tabled: Collection[str] = ()
    """Those of them that are columns of the table of points."""
    typed: Collection[str] = ()
    """The keys that the user set, as against a shipped experiment or a default."""
    written: Mapping[str, str] = field(default_factory=dict)
    """Sampled ranges, and those and the file of points that are too long to record in full."""

    @property
    def keeps_runs(self) -> bool:
        """Whether every run is stored, and not only the summaries."""
        return bool(self.values.get("keep_runs", True))

    def setting(self, key: Key) -> Any:
        """The value of one of the core's keys, or None if this study does not have that key."""
        return self.values[key.name] if self.keys.get(key.name) is key else None

    def deciding(self) -> dict[str, Any]:
        """The value or axis of each key that decides the results."""
        running = {x.name for x in (*RUNNING_KEYS, *SWEEP_KEYS) if self.keys.get(x.name) is x}
        chosen = {**self.values, **self.axes}
        return {name: chosen[name] for name in self.keys if name not in running}

    def recipe(self, ignored: Collection[str] = ()) -> dict[str, Any]:
        """The keys that decide the results, as JSON can store them and `resolve` can read them."""
        chosen = {n: x for n, x in self.deciding().items() if n not in ignored and x is not None}
        recipe = {name: self.written.get(name) or source_of(x) for name, x in chosen.items()}
        if POINT in self.tabled:
            del recipe[POINT]
            recipe |= {key.name: self.setting(key) for key in (sampling.SAMPLES, sampling.DESIGN)}
        elif self.tabled:
            columns = {name: recipe.pop(name) for name in self.tabled}
            recipe["points"] = self.written.get("points") or columns
        recipe |= {key.name: x for key in (SEM, UNTIL, STOP_ON) if (x := self.setting(key))}
        if not self.keeps_runs:
            recipe["keep_runs"] = False
        return {"model": self.model_source} | recipe

    def design(self, batched: bool = True) -> Design:
        """The cells. Unless numbers are `batched`, each cell is a job of its own."""
        coords = {}
        for name, value in self.deciding().items():
            if name in self.axes:
                coords[name] = coordinate(value)
            elif self.keys[name].role != "setting" and value is not None:
                coords[name] = coordinate([value]).reshape(())
        along = {name: POINT if name in self.tabled else name for name in self.axes}
        numbers = [name for name in coords if batched and self.keys[name].role == "number"]
        return Design(coords, along, numbers)


def resolve(request: Request | Mapping[str, Any], extra: Sequence[Key] = SWEEP_KEYS) -> Config:
    """Read a model's keys, and the `extra` keys of the command that runs it."""
    if not isinstance(request, Request):
        request = from_python(request, lambda so_far: resolve(so_far).recipe())
    given = dict(request.keys)
    source, table = given.pop("model", None) or DEFAULT, given.get("points")
    model = find_model(source)
    columns = take_table(given, model.keys)
    for name in columns.keys() & given.keys():
        if name not in request.typed and is_axis(given[name]):
            del given[name]
        elif name in request.typed and not any(map(is_unset, columns[name])):
            raise InputError(f"{name} is set in every row of points: leave it out of the keys")
    spanned = {name: distinct(cells, given.get(name)) for name, cells in columns.items()}
    if (spans := sampling.spans_in(given)) and columns:
        raise InputError(f"{next(iter(spans))} cannot be sampled in a sweep of a table of points")
    spanned |= {name: list({span.low: 0, span.high: 0}) for name, span in spans.items()}
    keys, added = model.prepare(given | spanned)
    own = {key.name: key for key in (*model.keys, *added)}
    core = (*RESULT_KEYS, *RUNNING_KEYS, *extra)
    known = {key.name: key for key in core if key.name not in own or key not in _YIELDING}
    for name in own.keys() & {POINT, *known}:
        raise InputError(f"model {model.name} has a key whose name is taken: {name}")
    known = own | known
    for name in sorted(keys.keys() - known.keys(), key=lambda name: name != "parameter"):
        if name == "parameter" and extra is SWEEP_KEYS:
            raise InputError("parameter is a key of geopool tune, and not of a sweep")
        raise unknown("column of points" if name in columns else "key", name, ["model", *known])
    if spans:
        columns = sampling.draw(spans, keys, known)
        known, given = known | {POINT: sampling.NUMBER}, {}
    else:
        sampling.refuse_idle(keys, known)

    values, axes = {}, {}
    for key in sorted(known.values(), key=lambda key: dimension_rank(key, key.name in columns)):
        if key.name in columns:
            axes[key.name] = read_column(key, columns[key.name], given.get(key.name))
        elif (axis := key.read_axis(keys.get(key.name))) is not None:
            axes[key.name] = axis
        else:
            values[key.name] = key.read(keys.get(key.name))
    values |= {"precision": values["precision"] or model.precision}
    values |= {"experiment": request.experiment}
    tabled = [name for name in axes if name in columns]
    refuse_repeated_rows([axes[name] for name in tabled if not spans])

    long = [name for name, axis in axes.items() if len(axis) > LONG_AXIS]
    written = {name: keys[name] for name in long if isinstance(keys.get(name), str)}
    written |= {name: str(span) for name, span in spans.items()}
    from_file = tabled and isinstance(table, str | PathLike)
    if from_file and tabled[0] in long and not given.keys() & tabled:
        written["points"] = str(Path(str(table)).expanduser().resolve())
    reference = absolute(source) if isinstance(source, str) else model.name
    return Config(model, reference, known, values, axes, tabled, request.typed, written)


def dimension_rank(key: Key, tabled: bool = False) -> int:
    """Dimensions come in the order of their ranks, and then in that of their keys."""
    return 0 if tabled else 1 + (key.role == "number" and not key.leading)
