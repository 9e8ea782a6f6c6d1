"""A job as a program: its structure, its world, and where each of its numbers comes from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from geopool.errors import InputError
from geopool.keys import Named
from geopool.models.community import kinds, twins
from geopool.models.community.histories import Sampler
from geopool.models.community.measures import (
    BRIER,
    FARTHEST,
    MEASURES,
    STUCK,
    Measure,
    scored,
    watching,
)
from geopool.models.community.schedule import Results, drive
from geopool.models.community.structure import SHARED, Histories, Structure, World
from geopool.models.community.tiers import PATCH, STRETCH, choose_tiers
from geopool.models.contract import Batch, Job
from geopool.rules import Rule
from geopool.rules.custom import checked

COMPILED_IN = ("agents", "hypotheses", "chances", "flips_per_round", "network", "pool", "distance")
"""Besides the updates, the keys whose values each need a compilation."""


@dataclass(frozen=True)
class Program:
    """All that `simulate` needs, besides a batch."""

    structure: Structure
    world: World
    sampler: Sampler
    sources: Mapping[str, list[str | float]]
    """For each number that the engine reads: by kind, the key that gives it, or its value."""
    platform: str

    def numbers(self, by_key: Mapping[str, Any], cells: int) -> dict[str, np.ndarray]:
        """The keys' values by cell as the engine's numbers, by [kind, cell]."""
        return {
            name: np.stack(
                [by_key[x] if isinstance(x, str) else np.full(cells, x) for x in sources]
            )
            for name, sources in self.sources.items()
        }

    def run(self, batch: Batch, histories: Histories) -> Results:
        """Simulate a batch, given what was drawn for it."""
        numbers = self.numbers(batch.numbers, len(batch.live))
        play = partial(drive, self.platform, self.structure, self.world, histories, numbers)
        if FARTHEST in self.structure.measures:
            return twins.play_once(play, batch.numbers, batch.live)
        return play(batch.live)


def make_program(job: Job) -> Program:
    """Validate a job, and settle how to simulate it."""
    values = job.values
    sampler = Sampler(job)
    world = sampler.world

    def rule(chosen: Named) -> Rule:
        return checked(chosen.value, len(world.chances), job.dtype)

    updates = tuple(rule(values[key]) for key in kinds.sources(values, "update"))
    pool, distance = rule(values["pool"]), rule(values["distance"])
    measures = [BRIER]
    for chosen in values["measures"]:
        measures += [scored(rule(chosen))] if isinstance(chosen, Named) else MEASURES[chosen]
    used = [*updates, pool, distance, *(measure.rule for measure in measures if measure.rule)]
    measures += [STUCK, *(watching(rule) for rule in used if not rule.built_in)]
    # On a GPU, the first runs alone would not fill the card.
    copying = job.platform == "cpu" and len(values["epsilon"]) >= twins.WORTH_COPYING
    copying &= job.along.get("epsilon", "epsilon") == "epsilon"
    if copying and not any("epsilon" in rule.parameters for rule in used):
        measures.append(FARTHEST)

    every = values["record_every"]
    if every and every > values["rounds"]:
        raise InputError(f"record_every must be at most rounds ({values['rounds']}), not {every}")
    sharing = math.prod(
        length
        for axis, length in job.lengths.items()
        if axis not in COMPILED_IN and not axis.endswith("update")
    )
    structure = Structure(
        updates=updates,
        pool=pool,
        distance=distance,
        measures=tuple({measure.name: measure for measure in measures}.values()),
        tiers=choose_tiers(sampler.size, sharing, job.platform),
        dtype=job.dtype,
        stretch=min(STRETCH, values["rounds"]),
        patch=PATCH[job.platform],
        flips_per_round=values["flips_per_round"],
        records=values["rounds"] // every if every else 0,
    )
    return Program(structure, world, sampler, _sources(values, structure), job.platform)


def _sources(values: Mapping[str, Any], structure: Structure) -> dict[str, list[str | float]]:
    listeners = zip(kinds.sources(values, "epsilon"), kinds.listening(values), strict=True)
    sources: dict[str, list[str | float]] = {"epsilon": [x if on else 0.0 for x, on in listeners]}
    readers: list[Rule | Measure] = [structure.pool, structure.distance]
    readers += [measure for measure in structure.measures if not measure.watches]
    for reader in readers:
        sources |= {SHARED + name: [name] for name in reader.parameters}
    for name in {name for update in structure.updates for name in update.parameters} - {"epsilon"}:
        keys = zip(kinds.sources(values, name), structure.updates, strict=True)
        sources[name] = [key if name in update.parameters else 0.0 for key, update in keys]
    if values["scale"] is None:
        agents = float(values["agents"])
        sources = {
            name: [agents if x == "scale" else x for x in xs] for name, xs in sources.items()
        }
    return sources
