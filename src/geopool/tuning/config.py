"""A search's keys, read and checked, and the cells that its lists make."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from geopool.config import Request, from_python
from geopool.errors import InputError, unknown
from geopool.keys import label_of
from geopool.models.community.measures import MEASURES
from geopool.models.community.model import MODEL
from geopool.sweeps.config import Config, resolve
from geopool.sweeps.plan import Plan
from geopool.tuning.keys import (
    DEFAULTS,
    MAX_RUNS,
    PARAMETER,
    REFUSED,
    SEARCH_KEYS,
    TAKEN,
    usual_runs,
)
from geopool.tuning.problem import ALWAYS_MEASURED, Problem, make_problem

MAX_CELLS = 1000

STAND_IN = 1.0
"""What a tuned key holds where a value must be given. Every numeric key allows it."""


def resolve_search(keys: Request | Mapping[str, Any]) -> Config:
    """Read a search's keys and validate every cell, computing nothing. Tuned keys are None."""
    request = keys if isinstance(keys, Request) else from_python(keys)
    given = {name: x for name, x in request.keys.items() if not _is_unset(x)}
    experiment = request.experiment
    if given.get("model", MODEL.name) not in (MODEL.name, MODEL):
        raise InputError(f"only model={MODEL.name} can be tuned, not {given['model']}")
    for name in REFUSED.keys() & given.keys():
        raise InputError(f"tune cannot use {name}: {REFUSED[name]}")

    names = PARAMETER.read(given.get("parameter"))
    stand_ins = dict.fromkeys(names, STAND_IN)
    _require_numbers(names, stand_ins | given)
    for name in given.keys() & names:
        raise InputError(f"{name} is being tuned, so it takes no value: give bounds=[low,high]")
    config = resolve(_defaults(given) | given | stand_ins, SEARCH_KEYS)
    values = {**config.values, **dict.fromkeys(names), "experiment": experiment}
    config = replace(config, values=values | ({} if "runs" in given else {"runs": None}))

    for name in config.keys.keys() & TAKEN:
        raise InputError(f"a search uses the name {name}: give your rule's argument another")
    if values["runs"] > MAX_RUNS:
        raise InputError(f"runs must be at most {MAX_RUNS:,} in a search, not {values['runs']:,}")
    if (cells := count_cells(config)) > MAX_CELLS:
        lists = " × ".join(config.axes)
        raise InputError(f"{lists} makes {cells:,} searches, but the limit is {MAX_CELLS:,}")
    for cell in range(cells):
        problem_of(config, cell, "cpu")
    Plan(as_sweep(config), "cpu")
    return config


def count_cells(config: Config) -> int:
    """How many independent searches there are: one for each combination of the lists."""
    return math.prod(map(len, config.axes.values()))


def problem_of(config: Config, cell: int, platform: str) -> Problem:
    """One of the cells, counted from 0 with the last axis varying fastest."""
    places = map(int, np.unravel_index(cell, [*map(len, config.axes.values()), 1]))
    own = {name: axis[at] for (name, axis), at in zip(config.axes.items(), places, strict=False)}
    values = {**as_sweep(config).values, **own}
    values["runs"] = config.values["runs"] or usual_runs(values["agents"])
    problem = make_problem(values, config.keys, platform)
    return replace(problem, place=tuple(f"{name}={label_of(x)}" for name, x in own.items()))


def as_sweep(config: Config) -> Config:
    """The sweep of the same cells, with every measure that the search needs."""
    objective = config.values["objective"]
    measures = [*config.values["measures"], *ALWAYS_MEASURED, *{objective} & MEASURES.keys()]
    stand_ins = dict.fromkeys(config.values["parameter"], STAND_IN) | {"runs": 1}
    return replace(config, values={**config.values, **stand_ins, "measures": tuple(measures)})


def _defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """`DEFAULTS`, less whichever of `bias` and `truth` the chosen evidence has no use for."""
    (key,) = (key for key in MODEL.keys if key.name == "chances")
    chances = key.read_axis(given.get("chances")) or [key.read(given.get("chances"))]
    unused = {"bias", "truth"} - {"bias" if x == "coin" else "truth" for x in chances}
    return {name: value for name, value in DEFAULTS.items() if name not in unused}


def _is_unset(given: Any) -> bool:
    return given is None or (isinstance(given, str) and given == "null")


def _require_numbers(names: tuple[str, ...], given: dict[str, Any]) -> None:
    keys = {key.name: key for key in (*MODEL.keys, *MODEL.prepare(given)[1])}
    numbers = [name for name, key in keys.items() if key.role == "number"]
    for name in names:
        if name not in keys:
            raise unknown("parameter", name, numbers)
        if name not in numbers:
            raise InputError(f"{name} cannot be tuned: give it a list, for a search at each value")
