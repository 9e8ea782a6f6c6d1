"""A search's keys, read and checked, and the problem that they set in each cell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from geopool.config import Request, from_python
from geopool.errors import InputError, unknown
from geopool.keys import Key, Number, is_axis, is_unset, label_of, list_of, one_of, text
from geopool.models import DEFAULT, Job, Kernel, find_model
from geopool.sweeps.config import Config, resolve
from geopool.sweeps.plan import Built
from geopool.tuning.spans import Span

MAX_PARAMETERS = 3
MAX_RUNS = 200_000
MAX_CELLS = 1000
MAX_STARTS = 100_000

EVALUATIONS = 80
"""About how many candidates a search simulates."""

OPTIMIZERS = ("lbfgs", "adam", "adabelief", "rmsprop", "sign_sgd")
"""Each is a function of optax."""

TAKEN = ("descent", "step", "loss", "ending", "converged", "evaluations")
"""The names in a result that a model's key would collide with."""

TAKEN_BY_FRONTS = ("pareto", "on_front", "tied")

YIELDED = "search_"
"""What goes before one of a search's own names, such as `tolerance`, if the model has it too."""


def _read_parameters(given: Any) -> tuple[str, ...]:
    names = list_of(text)(given)
    if not 1 <= len(set(names)) == len(names) <= MAX_PARAMETERS:
        raise ValueError(f"must name from 1 to {MAX_PARAMETERS} different keys, like [c,epsilon]")
    return names


def _read_objective(given: Any) -> str | tuple[str, ...]:
    names = list_of(text)(given)
    if not 1 <= len(set(names)) == len(names) <= 2:
        raise ValueError("must name one measure, or two different ones like [brier,speed]")
    return names if len(names) > 1 else names[0]


def _read_bounds(given: Any) -> tuple[tuple[float, ...], ...]:
    """A pair for each parameter, or an empty one where it keeps its default."""
    given = given.tolist() if isinstance(given, np.ndarray) else given
    nested = isinstance(given, list | tuple) and any(map(is_axis, given))
    pairs = tuple(list_of(Number())(pair) for pair in (given if nested else [given]))
    for pair in pairs:
        if len(pair) not in (0, 2):
            raise ValueError(f"must be [low,high], or a list of such pairs, not {given}")
        if pair and pair[0] >= pair[1]:
            raise ValueError(f"must have low below high, not [{pair[0]:g},{pair[1]:g}]")
    return pairs


def _setting(name: str, default: Any, parse: Any, about: str) -> Key:
    return Key(name, default, parse, about, "setting")


PARAMETER = _setting("parameter", None, _read_parameters, "the key to tune, or [c,epsilon]")

OBJECTIVE = _setting("objective", None, _read_objective, "the measure to optimise, or two")
BOUNDS = _setting("bounds", None, _read_bounds, "[low,high], or a pair for each parameter")

_STARTS = _setting("starts", None, Number(2, 1000, whole=True), "starts along each parameter")
_TOLERANCE = _setting("tolerance", 0.005, Number(1e-6, 0.5), "the relative step at which to stop")
_STEPS = _setting("max_steps", 50, Number(1, 10_000, whole=True), "the most steps of a descent")

_OF_DESCENTS = (
    _setting("optimizer", "lbfgs", one_of(*OPTIMIZERS), ", ".join(OPTIMIZERS)),
    _setting(
        "gradient",
        "auto",
        one_of("auto", "exact", "differences"),
        "exact, differences, or auto for differences where the loss may jump",
    ),
    _STARTS,
    _setting("descents", 3, Number(1, 100, whole=True), "the most basins to descend"),
    _TOLERANCE,
    _STEPS,
)
_OF_FRONTS = (
    _setting("front", 12, Number(2, 200, whole=True), "the most points of the front"),
    _STARTS,
    replace(_TOLERANCE, default=0.0005),  # A front may fill only a small part of the bounds.
    _STEPS,
)


@dataclass(frozen=True)
class Problem:
    """All that the search of one cell needs."""

    built: Built
    spans: tuple[Span, ...]
    exact: bool
    """Whether slopes come from differentiating the model."""
    runs: int
    """Of the search, and again of the report: a whole number of the kernel's cycles."""
    objectives: tuple[str, ...]
    """The output to optimise, or the two whose Pareto front is sought."""
    settings: Mapping[str, Any]
    """The values of the search's own keys, under their usual names."""

    @property
    def objective(self) -> str:
        """The first objective."""
        return self.objectives[0]

    @property
    def signs(self) -> list[int]:
        """The factors that turn the objectives into losses."""
        return [-1 if self.built.kernel.outputs[x].better == "high" else 1 for x in self.objectives]

    @property
    def sign(self) -> int:
        """That of the first objective."""
        return self.signs[0]

    @property
    def place(self) -> list[str]:
        """Which cell this is, as `key=value` for each list."""
        job = self.built.job
        return [f"{key}={label_of(_plain(job.values[key]))}" for key in job.along]

    @property
    def shortest(self) -> float:
        """The step, in positions, at which a search stops."""
        return min(0.5, *(self.settings["tolerance"] / span.spacing for span in self.spans))

    @property
    def expected_runs(self) -> int:
        """About how many runs the search and its report will take."""
        grids = [len(span.grid) for span in self.spans]
        if "front" in self.settings:
            return self.runs * (math.prod(grids) + 8 * len(grids) * self.settings["front"])
        descents = 8 if self.exact else 40 * len(grids)
        return self.runs * (math.prod(grids) + descents + sum(grids) + 15 * len(grids))


def resolve_search(request: Request | Mapping[str, Any]) -> Config:
    """Read a search's keys. Tuned keys are None, and so is `runs` if it is left to the model."""
    if not isinstance(request, Request):
        request = from_python(request, lambda so_far: resolve_search(so_far).recipe())
    given = {name: x for name, x in request.keys.items() if not is_unset(x)}
    model = find_model(given.get("model", DEFAULT))
    objectives = list_of(lambda name: name)(OBJECTIVE.read(given.get("objective")))
    keys = dict(given)
    for objective in objectives:
        keys |= model.search.defaults(keys | ({"objective": objective} if objective else {}))
    names = PARAMETER.read(keys.get("parameter")) or ()
    for name in given.keys() & names:
        raise InputError(f"{name} is being tuned, so it takes no value: give bounds=[low,high]")

    known = {key.name: key for key in model.keys}
    known |= {key.name: key for key in model.prepare(keys | dict.fromkeys(names))[1]}
    numbers = [name for name, key in known.items() if key.role == "number"]
    if not names:
        raise InputError(f"say which key to tune with parameter=, from: {', '.join(numbers)}")
    for name in names:
        if name not in known:
            raise unknown("parameter", name, numbers)
        if name not in numbers:
            raise InputError(f"{name} cannot be tuned: give it a list, for a search at each value")
    for name in known.keys() & {*TAKEN, *TAKEN_BY_FRONTS * (len(objectives) > 1)}:
        raise InputError(f"a search uses the name {name}: give your argument another")

    own, idle = (_OF_FRONTS, _OF_DESCENTS) if len(objectives) > 1 else (_OF_DESCENTS, _OF_FRONTS)
    for name in given.keys() & {x.name for x in idle} - {x.name for x in own} - known.keys():
        wanted = "one objective" if own is _OF_FRONTS else "two objectives"
        raise InputError(f"{name} is for {wanted}: leave it out")
    extra = [replace(x, name=YIELDED * (x.name in known) + x.name) for x in own]

    request = request._replace(keys=keys | dict.fromkeys(names))
    config = resolve(request, (PARAMETER, OBJECTIVE, BOUNDS, *extra))
    for name in config.axes.keys() & names:
        raise InputError(f"{name} is being tuned, so it cannot be a column of points")
    if (runs := config.values["runs"]) > MAX_RUNS:
        raise InputError(f"runs must be at most {MAX_RUNS:,} in a search, not {runs:,}")
    if (design := config.design()).size > MAX_CELLS:
        lists = " × ".join(design.sizes)
        raise InputError(f"{lists} makes {design.size:,} searches, but the limit is {MAX_CELLS:,}")
    unset = dict.fromkeys([*names, *["runs"] * ("runs" not in given)])
    return replace(config, values={**config.values, **unset})


def make_problem(config: Config, job: Job) -> Problem:
    """Validate one cell, and decide how to search it."""
    values, search = {name: _plain(x) for name, x in job.values.items()}, config.model.search
    names, given = values["parameter"], list_of(lambda name: name)(values["objective"])
    own = (key.name for key in (_OF_FRONTS if given[1:] else _OF_DESCENTS))
    settings = {name: values.get(YIELDED + name, values[name]) for name in own}
    bounds = values["bounds"] or [()] * len(names)
    if len(bounds) != len(names):
        raise InputError(f"bounds needs one [low,high] for each of: {', '.join(names)}")
    usual = {name: search.range(name, values) for name in names}
    ends = {
        name: _bounds(config.keys[name], pair or usual[name].bounds)
        for name, pair in zip(names, bounds, strict=True)
    }

    def build(runs: int, objective: str) -> Built:
        own = {**job.values, **{name: np.array(pair) for name, pair in ends.items()}}
        lengths = {"run": runs * EVALUATIONS}
        tuned = replace(job, values=own | {"runs": 2 * runs}, lengths=lengths, choices={})
        tuned = replace(tuned, tuned=names, objective=objective)
        return Built(tuned, config.model.build(tuned))

    runs = values["runs"] or search.runs(values)
    kernel = build(runs, given[0] or "").kernel
    runs = kernel.cycle * max(math.ceil(runs / kernel.cycle), 2) if kernel.random else 1
    objectives = tuple(_objective(kernel, name) for name in given)
    built = build(runs, objectives[0])
    for name in (name for name in names if name in kernel.ignores):
        why = kernel.reasons()[name]
        read = (x for x, key in config.keys.items() if key.role == "number")
        others = ", ".join(x for x in read if x not in kernel.ignores)
        raise InputError(f"nothing reads {name} {why}. Choose parameter from: {others}")

    gradient = settings.get("gradient")
    if gradient == "exact" and built.kernel.slopes is None:
        raise InputError(f"{' or '.join(names)} has no exact gradient: use gradient=differences")
    auto = gradient == "auto" and built.kernel.smooth and bool(built.kernel.slopes)
    exact = auto or gradient == "exact"
    starts = settings["starts"] or (11 if len(names) > 1 else 17 if exact else 33)
    if starts ** len(names) > MAX_STARTS:
        raise InputError(f"starts={starts} for each parameter is over {MAX_STARTS:,} in all")
    spans = []
    for name, (low, high) in ends.items():
        log = usual[name].is_logarithmic(low)
        spans.append(Span(name, low, high, log, starts, settings["tolerance"]))
    return Problem(built, tuple(spans), exact, runs, objectives, settings)


def _bounds(key: Key, pair: tuple[float, ...] | None) -> tuple[float, ...]:
    if not pair:
        raise InputError(f"{key.name} has no usual range here: give bounds=[low,high]")
    if getattr(key.parse, "whole", False):
        raise InputError(f"{key.name} is a whole number: sweep it, since it cannot be tuned")
    try:
        return tuple(map(key.read, pair))
    except InputError as error:
        raise InputError(f"bounds: {error}") from None


def _objective(kernel: Kernel, given: str | None) -> str:
    """An output with one number for each run. If a model says which have a better end, one such."""
    single = [name for name, output in kernel.outputs.items() if not output.dims]
    offered = [name for name in single if kernel.outputs[name].better] or single
    if given is None and len(offered) != 1:
        raise InputError(f"say what to optimise with objective=, from: {', '.join(offered)}")
    if given is not None and given not in offered:
        raise unknown("objective", given, offered)
    return given or offered[0]


def _plain(value: Any) -> Any:
    """A job's value, with the one number of a cell taken out of its array."""
    return value.item(0) if isinstance(value, np.ndarray) else value
