"""The self-check: a sample of runs again, on every agent and in float64."""

from dataclasses import replace

import jax
import numpy as np

from geopool.models.community.measures import BRIER
from geopool.models.community.program import Program
from geopool.models.community.structure import Tier
from geopool.models.community.tiers import plain_seconds
from geopool.models.contract import Agreement, Batch

SAMPLE = 32
AGENTS = 100
ROUNDS = 100
SECONDS = 0.1

TOLERANCE = 1e-3
"""The relative difference from which two scores count as different."""

TIES = 0.25
"""The share of a sample that may differ because rounding settled a tie in distance otherwise."""


def check(program: Program, batch: Batch) -> Agreement:
    """Compare some of a batch's runs, from the very program that the sweep runs, with plain ones.

    A large community is checked with most of its agents left out, and a long run on its early
    rounds, which use the most tiers. Neither changes the shapes that were compiled.
    """
    world, size = program.world, program.sampler.size
    agents = min(size.agents, AGENTS) if size.network == "complete" else size.agents
    few = world._replace(present=world.present[:agents])
    few = few._replace(recorded=jax.tree.map(lambda flips: flips[:, :agents], world.recorded))
    affordable = int(world.rounds * SECONDS / SAMPLE / plain_seconds(size._replace(agents=agents)))
    rounds = np.int64(min(world.rounds, ROUNDS, max(affordable, 2)))

    rng = np.random.default_rng(0)
    live_cells, live_runs = (np.flatnonzero(batch.live.any(axis)) for axis in (1, 0))
    runs = rng.permutation(live_runs)[: max(SAMPLE // len(live_cells), 2)]
    cells = rng.permutation(live_cells)[: SAMPLE // len(runs)]
    numbers = {name: values[cells] for name, values in batch.numbers.items()}
    sample = Batch(numbers, batch.runs[runs], np.ones((len(cells), len(runs)), bool))

    plain = replace(
        program.structure,
        tiers=(Tier(None, sample.live.size),),
        measures=(BRIER,),
        records=0,
        dtype=np.dtype(np.float64),
        stretch=min(program.structure.stretch, int(rounds)),
    )
    reference = replace(program, structure=plain, world=few._replace(rounds=rounds))
    drawn = program.sampler.draw(sample)
    drawn = drawn._replace(kind=drawn.kind[:agents], prior=drawn.prior[:agents])
    expected = np.asarray(reference.run(sample, drawn).totals["brier"])[..., 0]

    live = np.zeros_like(batch.live)
    live[np.ix_(cells, runs)] = True
    shortened = world._replace(rounds=rounds, present=np.arange(size.agents) < agents)
    drawn = program.sampler.draw(batch)
    found = replace(program, world=shortened).run(batch._replace(live=live), drawn).totals["brier"]
    errors = abs(np.asarray(found)[np.ix_(cells, runs)][..., 0] - expected) / (expected + 0.01)

    differing = int((~(errors <= TOLERANCE)).sum())
    passed = differing <= max(TIES * errors.size, 1) and differing < errors.size
    method = f"every agent in float64, on {agents} agents and {rounds} rounds"
    return Agreement(errors.size, differing, float(np.median(errors)), passed, method)
