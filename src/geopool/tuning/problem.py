"""One cell of a search: the community, the spans of its parameters, and how to simulate it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from geopool.errors import InputError, unknown
from geopool.keys import Key, label_of
from geopool.models import Job
from geopool.models.community import kinds
from geopool.models.community.engine.structure import SHARED, Tier
from geopool.models.community.engine.tiers import make_tier
from geopool.models.community.measures import MEASURES
from geopool.models.community.program import Program, make_program
from geopool.rules.updates import AT_MOST_ONE
from geopool.tuning.spans import Span

DIAMETERS = {"l1": 2.0, "l2": math.sqrt(2), "hellinger": 1.0, "jensen_shannon": 1.0}
"""For each built-in distance, the epsilon from which everyone is heard."""

ALWAYS_MEASURED = ("gap", "brier_scaled")

EVALUATIONS = 80
"""About how many candidates a search simulates."""

MAX_STARTS = 100_000

WORTH_GROUPING = 5e6
"""The flips of one candidate from which a grouped tier repays its compilation."""


@dataclass(frozen=True)
class Problem:
    """All that the search of one cell needs."""

    values: Mapping[str, Any]
    """Each key's value. Those of the tuned keys are never used."""
    program: Program
    spans: tuple[Span, ...]
    exact: bool
    """Whether slopes come from differentiating the simulation."""
    runs: int
    cycle: int
    """How many truths the runs take in turn: every hypothesis with `bias=even`, or else 1."""
    place: tuple[str, ...] = ()
    """Which cell this is, as `key=value` for each list."""

    @property
    def shortest(self) -> float:
        """The step, in positions, at which a search stops."""
        return min(0.5, *(self.values["tolerance"] / span.spacing for span in self.spans))

    @property
    def expected_runs(self) -> int:
        """About how many runs the search and its report will take."""
        grids = [len(span.grid) for span in self.spans]
        descents = 8 if self.exact else 40 * len(grids)
        return self.runs * (math.prod(grids) + descents + sum(grids) + 15 * len(grids))


def make_problem(values: Mapping[str, Any], keys: Mapping[str, Key], platform: str) -> Problem:
    """Validate one cell, and settle how to search it."""
    names = values["parameter"]
    bounds = values["bounds"] or [()] * len(names)
    if len(bounds) != len(names):
        raise InputError(f"bounds needs one [low,high] for each of: {', '.join(names)}")

    def program_at(numbers: Mapping[str, Any]) -> Program:
        return make_program(_job({**values, **numbers}, keys, platform))

    _require_read(program_at({}), values, keys)
    ends = {
        name: _bounds(keys[name], pair, values) for name, pair in zip(names, bounds, strict=True)
    }
    program = program_at(ends)
    exact = values["gradient"] == "exact" or (
        values["gradient"] == "auto" and _is_smooth(program, values)
    )
    if exact and any(_base(name, values) == "epsilon" for name in names):
        raise InputError("epsilon has no exact gradient: use gradient=auto or differences")

    starts = values["starts"] or (11 if len(names) > 1 else 17 if exact else 33)
    if starts ** len(names) > MAX_STARTS:
        raise InputError(f"starts={starts} for each parameter is over {MAX_STARTS:,} in all")
    spans = tuple(Span(n, a, b, _is_log(n, a, values), starts) for n, (a, b) in ends.items())

    cycle = len(program.world.chances) if program.world.truth is None else 1
    runs = cycle * max(math.ceil(values["runs"] / cycle), 2)
    structure = replace(program.structure, tiers=_tiers(program, values, exact, runs))
    return Problem(values, replace(program, structure=structure), spans, exact, runs, cycle)


def _job(values: Mapping[str, Any], keys: Mapping[str, Key], platform: str) -> Job:
    """One cell as a job of the community model."""
    numbers = {
        name: np.atleast_1d(values[name])
        for name, key in keys.items()
        if key.role == "number" and values[name] is not None
    }
    lengths = {"run": values["runs"] * EVALUATIONS}
    dtype = np.dtype(values["precision"])
    return Job({**values, **numbers}, values["seed"], dtype, platform, lengths)


def _base(name: str, values: Mapping[str, Any]) -> str:
    """The community's key that a kind's own key stands in for, or else `name`."""
    kind, _, key = name.partition("_")
    return key if kind in (values["kinds"] or ()) and key in kinds.OWN else name


def _require_read(program: Program, values: Mapping[str, Any], keys: Mapping[str, Key]) -> None:
    """Refuse an objective that is no loss, and a parameter that nothing reads."""
    structure = program.structure
    losses = {m.name: m for m in structure.measures if m.better == "low" and not m.watches}
    if values["objective"] not in losses:
        others = [m.name for m, *_ in MEASURES.values() if m.better == "low"]
        raise unknown("objective", values["objective"], dict.fromkeys([*losses, *others]))

    for measure in (measure for measure in structure.measures if measure.dims):
        raise InputError(f"tune cannot record {measure.name}: sweep the best cell for that")

    rules = [*structure.updates, structure.pool, structure.distance]
    read = {"epsilon", *(name for rule in rules for name in rule.parameters)}
    read |= set(losses[values["objective"]].parameters)
    by_kind = (xs for name, xs in program.sources.items() if name.removeprefix(SHARED) in read)
    sources = {source for xs in by_kind for source in xs}
    sources |= read & {"scale"} if values["scale"] is None else set()
    for name in values["parameter"]:
        if name not in sources:
            updates = " and ".join(dict.fromkeys(rule.name for rule in structure.updates))
            offered = ", ".join(key for key in keys if key in sources)
            raise InputError(
                f"nothing reads {name} with update={updates} and pool={structure.pool.name}. "
                f"Choose parameter from: {offered}"
            )


def _bounds(key: Key, given: tuple[float, ...], values: Mapping[str, Any]) -> tuple[float, ...]:
    if given:
        try:
            return tuple(map(key.read, given))
        except InputError as error:
            raise InputError(f"bounds: {error}") from None
    pairs = zip(kinds.sources(values, "c"), kinds.sources(values, "update"), strict=True)
    capped = any(c == key.name and label_of(values[rule]) in AT_MOST_ONE for c, rule in pairs)
    agents, diameter = values["agents"], _diameter(values)
    usual = {
        "c": (0.0, 1.0 if capped else 1e3),
        "scale": (0.1, 100.0 * agents),
        # The basin lies just above agents × alpha = 1, or higher if few agents are heard.
        "alpha": (0.25 / agents, 2.0),
        "steepness": (0.01, 1e3),
        "epsilon": (0.0, diameter),
    }.get(_base(key.name, values), (0.0, math.inf))
    if usual[1] == math.inf:
        raise InputError(f"{key.name} has no usual range here: give bounds=[low,high]")
    return usual


def _is_log(name: str, low: float, values: Mapping[str, Any]) -> bool:
    base = _base(name, values)
    return base != "epsilon" and (low > 0 or base in ("c", "scale", "steepness"))


def _diameter(values: Mapping[str, Any]) -> float:
    distance = values["distance"].value
    return DIAMETERS.get(distance.name, math.inf) if distance.built_in else math.inf


def _reaches(program: Program, values: Mapping[str, Any]) -> np.ndarray:
    """Each kind's epsilon, or NaN where that is tuned."""
    fixed = {**values, **dict.fromkeys(values["parameter"], np.nan)}
    return np.array([fixed[x] if isinstance(x, str) else x for x in program.sources["epsilon"]])


def _hears_all(program: Program, values: Mapping[str, Any]) -> bool:
    """Whether no distance ever decides who is heard."""
    reaches = _reaches(program, values)
    return bool(((reaches == 0) | (reaches >= _diameter(values))).all())


def _is_smooth(program: Program, values: Mapping[str, Any]) -> bool:
    """Whether the loss is known to have no jumps, which its derivative would miss."""
    structure = program.structure
    (objective,) = (m for m in structure.measures if m.name == values["objective"])
    # Only users' own rules are watched. A repeated product turns small changes into jumps.
    known = not any(measure.watches for measure in structure.measures)
    gentle = structure.pool.name != "multiplicative"
    return known and gentle and objective.over_rounds == "sum" and _hears_all(program, values)


def _tiers(program: Program, values: Mapping[str, Any], exact: bool, runs: int) -> tuple[Tier, ...]:
    """As few tiers as will do, since each is compiled twice."""
    world, platform, agents = program.world, program.platform, values["agents"]
    hears_all = _hears_all(program, values)
    one_camp = (
        hears_all
        and _reaches(program, values).all()
        and world.network is None
        and values["pool_every"] == 1
    )
    plain = make_tier(world, None, platform, "all" if hears_all else "near")
    if not one_camp:
        # Groups merge when their values are equal, which is wrong if their derivatives differ.
        return (plain,) if exact else program.structure.tiers
    if agents < 24 or runs * values["rounds"] * agents < WORTH_GROUPING:
        return (plain,)
    capacities = (8,) if agents <= 100 else (16,) if agents <= 400 else (16, 64)
    return (*(make_tier(world, size, platform, "all") for size in capacities), plain)
