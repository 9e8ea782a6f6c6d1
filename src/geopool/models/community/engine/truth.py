"""What is true in each round, and what an ideal observer of everyone's flips makes of it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from geopool.models.community.engine.structure import DRIFTS, Data, Histories, Sight, World
from geopool.models.community.measures import Ideal
from geopool.rules import statistics
from geopool.rules.logspace import log, normalise, weighted_product, weighted_total
from geopool.runtime import hashed, uniform

FIRST = -1
"""In place of a hypothesis: the truth has never been drawn again."""


class Past(NamedTuple):
    """What a drifting history carries from one stretch to the next, by [..., history]."""

    redrawn: Data
    """The truth, or `FIRST`."""
    counts: Data
    """Everyone's count of each outcome."""
    log_p: Data
    """The ideal credence, once there has been a round."""


def no_past(world: World, histories: Histories, xp: Any) -> Past | None:
    """The past before the first round, by NumPy or by JAX, if the truth may drift."""
    if histories.drift is None:
        return None
    (hypotheses, outcomes), count = world.chances.shape, len(histories.run)
    counts, log_p = xp.zeros((outcomes, count), np.int64), xp.zeros((hypotheses, count))
    return Past(xp.full(count, FIRST, np.int32), counts, log_p)


def redraws(sight: Sight, world: World, histories: Histories, past: Past, start: Array) -> Array:
    """The truth of each round of a stretch, or `FIRST`, by [round, history]."""
    assert histories.drift is not None
    chance, prior = histories.drift
    key, tails = hashed(world.seed, histories.run, DRIFTS), jnp.cumsum(prior[:0:-1], axis=0)

    def one_round(truth: Array, now: Array) -> tuple[Array, Array]:
        whether, which = uniform(hashed(key, now, 0))
        truth = jnp.where(whether < chance, (which[None] < tails).sum(0, dtype=jnp.int32), truth)
        return truth, truth

    return lax.scan(one_round, past.redrawn, start + jnp.arange(sight.stretch[1]))[1]


def ideal(
    sight: Sight,
    world: World,
    histories: Histories,
    counts: Array,
    past: Past | None,
    start: Array,
) -> tuple[Ideal, Array | None]:
    """The ideal, from all agents' counts by [round, outcome, history].

    If the truth may drift, its logarithms follow in float64, for the next stretch to start from.
    """

    def shares(prior: Array) -> Array:
        held = jnp.zeros(histories.log_prior.shape[1], jnp.int32)
        return held.at[prior].add(world.present.astype(jnp.int32)) / agents

    def one_round(counts: Array) -> Ideal:
        # Normalising keeps the likelihood's logarithms small, so float32 holds their differences.
        fit, _ = normalise(statistics.log_likelihood(counts.astype(float), log(world.chances)))
        posterior, _ = normalise(log_prior + fit.log_p)
        parts = jnp.broadcast_arrays(posterior.p, log_prior, fit.log_p / agents)
        return Ideal(*(part.astype(sight.dtype) for part in parts))

    agents, priors = 1.0 * world.present.sum(), histories.log_prior.swapaxes(0, 1)
    held = jax.vmap(shares, 1, 1)(histories.prior) if len(priors) > 1 else jnp.ones((1, 1))
    log_prior = weighted_product(priors, held)
    steady = jax.vmap(one_round)(counts)
    if past is None or histories.drift is None:
        return steady, None

    before = jnp.where(start == 0, normalise(log_prior)[0].log_p, past.log_p)
    fresh = jnp.maximum(jnp.diff(counts, axis=0, prepend=past.counts[None]), 0)
    log_p = _filtered(world, *histories.drift, before, fresh)
    p = jnp.where(histories.drift.chance[None, None] > 0, jnp.exp(log_p), steady.p)
    return steady._replace(p=p.astype(sight.dtype)), log_p


def _filtered(world: World, chance: Array, prior: Array, log_p: Array, counts: Array) -> Array:
    """After each round's counts, the log credence of a Bayesian who knows how the truth drifts."""
    log_prior, weights = jnp.broadcast_to(log(prior), log_p.shape), jnp.stack([1 - chance, chance])

    def one_round(log_p: Array, counts: Array) -> tuple[Array, Array]:
        expected = weighted_total(jnp.stack([log_p, log_prior]), weights)
        fit = statistics.log_likelihood(counts.astype(float), log(world.chances))
        log_p = normalise(expected + fit, expected)[0].log_p
        return log_p, log_p

    return lax.scan(one_round, log_p, counts)[1]
