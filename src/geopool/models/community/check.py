"""The self-check: a sample of runs again, on every agent and in float64."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array

from geopool import runtime
from geopool.models.community.engine.evidence import Stretch, stretches
from geopool.models.community.engine.round import first_opinion
from geopool.models.community.engine.schedule import make_block
from geopool.models.community.engine.stretch import State, play_agents
from geopool.models.community.engine.structure import Histories, Structure, Tier, World
from geopool.models.community.engine.tiers import plain_seconds
from geopool.models.community.measures import BRIER
from geopool.models.community.program import Program
from geopool.models.contract import Agreement, Batch

SAMPLE = 32
AGENTS = 100
ROUNDS = 100
SECONDS = 0.02
"""What the sweep's own round would take over the sample. The plain one takes ten times as long."""

TOLERANCE = 1e-3
"""The relative difference from which two scores count as different."""

TIES = 0.25
"""The share of a sample that may differ because rounding settled a tie in distance otherwise."""


def check(program: Program, batch: Batch) -> Agreement:
    """Compare some of a batch's runs, from the very program that the sweep runs, with plain ones.

    A large community is checked with most of its agents left out, and a long run on its early
    rounds, which use the most tiers. Neither changes the shapes that were compiled.
    """
    structure, world, size = program.structure, program.world, program.sampler.size
    agents = min(size.agents, AGENTS) if size.network == "complete" else size.agents
    affordable = int(world.rounds * SECONDS / SAMPLE / plain_seconds(size._replace(agents=agents)))
    rounds = np.int64(min(world.rounds, ROUNDS, max(affordable, 2)))
    world = world._replace(rounds=rounds, present=np.arange(len(world.present)) < agents)
    histories = program.sampler.draw(batch)
    numbers = program.numbers(batch.numbers, len(batch.live))

    lanes = np.flatnonzero(batch.live)
    lanes = np.random.default_rng(0).choice(lanes, min(SAMPLE, len(lanes)), replace=False)
    live = np.zeros_like(batch.live)
    live.flat[lanes] = True
    # The plain runs come first, while another worker compiles the sweep's own programs.
    roomy = program.with_room(histories)
    expected = _recompute(structure, world, roomy, numbers, lanes.astype(np.int32))
    totals = replace(program, world=world).run(batch._replace(live=live), histories).totals
    found = totals["brier"][..., 0].flat[lanes]
    errors = abs(found - expected) / (expected + 0.01)

    differing = int((~(errors <= TOLERANCE)).sum())
    passed = differing <= max(TIES * errors.size, 1) and differing < errors.size
    method = f"every agent in float64, on {agents} agents and {rounds} rounds"
    return Agreement(errors.size, differing, float(np.median(errors)), passed, method)


def _recompute(
    structure: Structure,
    world: World,
    histories: Histories,
    numbers: Mapping[str, np.ndarray],
    lanes: np.ndarray,
) -> np.ndarray:
    """The Brier scores of some lanes, from the round alone: no groups and no tiers."""
    history, agents = (
        histories.index.flat[lanes],
        max(min(len(world.present), AGENTS), world.present.sum()),
    )
    prior = histories.prior.take(history, axis=1, mode="clip")[:agents]
    log_p: Any = np.take_along_axis(
        histories.log_prior.take(history, 2, mode="clip"), prior[None], 1
    )
    brier: Any = np.zeros((structure.audiences, len(lanes)))
    state = jax.device_put(State(first_opinion(structure, log_p, 0), None, {"brier": brier}, {}))

    tier = Tier(None, len(lanes))
    plain = replace(structure, tiers=(tier,), measures=(BRIER,), dtype=np.dtype(np.float64))
    few = world._replace(present=world.present[:agents])
    # A GPU's form of the round compiles quickly on any device, but a core is slow at its long sums.
    form = "gpu" if len(world.chances) <= 32 else structure.platform
    step = runtime.jit(_play_plainly, structure.platform, 1, terms=len(world.chances), form=form)
    for stretch in stretches(structure.sight, *jax.device_put((world, histories))):
        state = step(plain, few, histories, numbers, stretch._replace(ideal=None), lanes, state)
    return np.asarray(state.totals["brier"])[0]


def _play_plainly(
    structure: Structure,
    world: World,
    histories: Histories,
    numbers: Mapping[str, Array],
    stretch: Stretch,
    lanes: Array,
    state: State,
) -> State:
    block = make_block(structure.tiers[0], world, histories, numbers, lanes)
    return play_agents(structure, structure.tiers[0], world, stretch, block, state)
