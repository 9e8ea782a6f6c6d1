"""The community under `geopool tune`: defaults, usual ranges, and exact slopes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from geopool import runtime
from geopool.errors import InputError, unknown
from geopool.keys import label_of, list_of, text
from geopool.models import kinds
from geopool.models.community import voices
from geopool.models.community.engine.schedule import simulate
from geopool.models.community.engine.structure import Histories, Structure, World
from geopool.models.community.keys import every, numbers_read, those_set
from geopool.models.community.measures import FARTHEST, MEASURES
from geopool.models.community.program import Program
from geopool.models.contract import Batch, Job, Range, Search

YARDSTICKS = ("gap", "brier_scaled")

_GIVEN_BY = {measure.name: name for name, group in MEASURES.items() for measure in group}


class Aim(NamedTuple):
    """What an objective reads: a measure of the whole community, or of one kind as `KIND_brier`."""

    measure: str
    audience: int = 0


def aim_of(objective: str, values: Mapping[str, Any]) -> Aim:
    """Read an objective's name.

    >>> aim_of("honest_log_score", {"kinds": ["liars", "honest"]})
    Aim(measure='log_score', audience=2)
    """
    kind, _, measure = objective.partition("_")
    names = list_of(text)(values.get("kinds") or ())
    of_kind = measure and kind in names and len(names) > 1 and objective not in _GIVEN_BY
    return Aim(measure, 1 + names.index(kind)) if of_kind else Aim(objective)


def aims(job: Job, program: Program) -> dict[str, Aim]:
    """Those of a search's objectives that are one kind's. One that is no measure is refused."""
    measures = [*program.structure.measures, *(x for group in MEASURES.values() for x in group)]
    judged = {x.name: x for x in measures if x.better and not (x.dims or x.watches)}
    judged.pop(FARTHEST.name, None)
    found = {x: aim_of(x, job.values) for x in list_of(text)(job.values.get("objective") or ())}
    for name in (name for name, aim in found.items() if aim.measure not in judged):
        own = [f"{kind}_brier" for kind in job.values["kinds"] or ()]
        raise unknown("objective", name, [*judged, *own * (len(own) > 1)])
    return {name: aim for name, aim in found.items() if aim.audience}


def defaults(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Everyone hears everyone, and the truth is drawn as the agents expect it to be."""
    given = those_set(keys)
    added: dict[str, Any] = {"parameter": "c", "objective": "gap"}
    tuned = list_of(text)((added | given)["parameter"])
    chosen = dict.fromkeys(tuned, 1) | given

    listens = [str(chosen.get(key)).lower() != "false" for key in kinds.sources(chosen, "listens")]
    if ("epsilon", True) in zip(kinds.sources(chosen, "epsilon"), listens, strict=True):
        added["epsilon"] = 2
    shapes = [key for name in ("prior_a", "prior_b") for key in kinds.sources(chosen, name)]
    uniform = every(given, "prior") == ["beta"] and all(every(chosen, x) == [1] for x in shapes)
    # A truth that followed a tuned prior would reward the narrowest one.
    truth = "even" if uniform or set(shapes) & set(tuned) else "prior"
    added |= {"bias" if x == "coin" else "truth": truth for x in every(given, "chances")}

    objective = aim_of(str((added | given)["objective"]), given).measure
    wanted = [_GIVEN_BY[objective]] if objective in _GIVEN_BY else []
    measures = list(list_of(lambda measure: measure)(given.get("measures", "brier")))
    measures += [name for name in dict.fromkeys([*YARDSTICKS, *wanted]) if name not in measures]
    return {name: x for name, x in added.items() if name not in chosen} | {"measures": measures}


def usual_runs(values: Mapping[str, Any]) -> int:
    """The default `runs`. A larger community averages away more of its own noise.

    >>> [usual_runs({"agents": agents}) for agents in (2, 50, 200, 10_000)]
    [1100, 550, 220, 110]
    """
    return 1100 if values["agents"] <= 5 else min(max(44_000 // values["agents"], 110), 550)


def usual_range(name: str, values: Mapping[str, Any]) -> Range:
    """Where the best value of a key lies."""
    tuned = {**values, name: 1}
    pairs = zip(kinds.sources(tuned, "c"), kinds.sources(tuned, "update"), strict=True)
    largest_c = min([1e3, *(values[update].value.largest_c for c, update in pairs if c == name)])
    agents, diameter = values["agents"], values["distance"].value.diameter
    return {
        "c": Range((0.0, float(largest_c)), log=True),
        "scale": Range((0.1, 100.0 * agents), log=True),
        # The basin lies just above agents × alpha = 1, or higher if few agents are heard.
        "alpha": Range((0.25 / agents, 2.0)),
        "steepness": Range((0.01, 1e3), log=True),
        "epsilon": Range((0.0, float(diameter)) if diameter < np.inf else None, log=False),
        **dict.fromkeys(["share", "rewire"], Range((0.0, 1.0), log=False)),
        # From no say at all to far more than everyone else together.
        **dict.fromkeys(["self_weight", "trust"], Range((0.0, 100.0 * agents), log=True)),
        "drift": Range((0.0, 1.0), log=True),
        "flips_per_round": Range((0.0, 10.0), log=False),
    }.get(voices.shared_key(values, name), Range())


SEARCH = Search(defaults, usual_runs, usual_range, YARDSTICKS)


def refuse_recordings(job: Job) -> None:
    """Refuse the keys of a sweep that a search cannot use."""
    if not job.tuned:
        return
    if job.values["flips"] is not None:
        raise InputError(
            "tune cannot use flips: it reports on fresh flips, which a recording lacks"
        )
    if job.values["record_every"] is not None:
        raise InputError("tune cannot use record_every: sweep the best cell to see its rounds")
    if "credences" in job.values["measures"]:
        raise InputError("tune cannot record credences: sweep the best cell for that")


def refuse_unread(job: Job, program: Program) -> None:
    """Refuse a tuned key that the objective does not read."""
    values = job.values

    def gives_objective(chosen: Any) -> bool:
        names = [m.name for m in MEASURES[chosen]] if isinstance(chosen, str) else [chosen.label]
        return aim_of(job.objective, values).measure in names

    read = numbers_read(values, filter(gives_objective, values["measures"]))
    for name in (name for name in job.tuned if name not in (*read, *program.sampler.keys)):
        updates = " and ".join(dict.fromkeys(rule.name for rule in program.structure.updates))
        raise InputError(
            f"nothing reads {name} with update={updates} and pool={label_of(values['pool'])}. "
            f"Choose parameter from: {', '.join(read)}"
        )


def has_slopes(job: Job, program: Program) -> bool:
    """Whether the simulation can be differentiated along the tuned keys. Draws cannot."""
    radii = kinds.sources(job.values, "epsilon")
    return bool(job.tuned) and not set(job.tuned) & {*radii, *program.sampler.keys}


def is_smooth(job: Job, program: Program) -> bool:
    """Whether the objective is known to have no jumps, which its derivative would miss."""
    measures, objective = program.structure.measures, aim_of(job.objective, job.values).measure
    summed = any(m.name == objective and m.over_rounds == "sum" for m in measures)
    # Only users' own rules are watched.
    known = not any(m.watches for m in measures) and not program.structure.pool.compounds
    near = program.structure.tiers[0].hearing == "near"
    return summed and known and has_slopes(job, program) and not near


def slopes(job: Job, program: Program, batch: Batch, name: str) -> tuple[dict[str, Any], Any]:
    """Every measure, and the objective's derivative along one key by [cell, run]."""
    numbers = program.numbers(batch.numbers, len(batch.live))
    tangents = {
        number: np.outer([source == name for source in sources], np.ones(len(batch.live)))
        for number, sources in program.sources.items()
    }
    inputs = (
        program.world,
        program.with_room(program.sampler.draw(batch)),
        numbers,
        tangents,
        batch.live,
    )
    compiled = runtime.jit(_with_slope, job.platform, static=2)
    return jax.device_get(compiled(program.structure, aim_of(job.objective, job.values), *inputs))


def _with_slope(
    structure: Structure,
    aim: Aim,
    world: World,
    histories: Histories,
    numbers: Mapping[str, Array],
    tangents: Mapping[str, Array],
    live: Array,
) -> tuple[dict[str, Array], Array]:
    """Forward mode, which keeps nothing of past rounds."""

    def totals(numbers: Mapping[str, Array]) -> dict[str, Array]:
        return simulate(structure, world, histories, numbers, live).totals

    values, changes = jax.jvp(totals, (numbers,), (tangents,))
    return values, changes[aim.measure][..., aim.audience]
