"""What the agents see. Every cell of a run shares it, so it is worked out once per run."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from geopool.models.community import bitsets, traits
from geopool.models.community.measures import Ideal
from geopool.models.community.structure import Data, Histories, Structure, World
from geopool.rules import statistics
from geopool.rules.folds import settle, total
from geopool.rules.logspace import log, normalise, weighted_product
from geopool.runtime import hashed, uniform

VECTOR = 16


class Patch(NamedTuple):
    """Some agents in some runs: few enough that their evidence is worked out in the cache."""

    agents: Array
    keys: Array
    """By [word, flip within a round, run]."""
    chances: Array
    """The true ones, by [outcome, run]."""
    kind: Array
    misread: Array
    """Both by [agent, run]."""
    counts: Array
    """The outcomes read so far, by [outcome, agent, run]."""


class Record(NamedTuple):
    """The runs' evidence so far."""

    log_prior: Array
    """The geometric pool of the agents' priors, by [hypothesis, history]."""
    patches: Patch
    """By row of agents and column of runs. The last of each may be padded."""


class Evidence(NamedTuple):
    """A stretch of evidence, by round first and by run last."""

    traits: Array
    """For each trait, the set of agents who have it."""
    ideal: Ideal | None
    """By round, hypothesis and run, if a measure reads it."""


def begin(structure: Structure, world: World, histories: Histories) -> Record:
    """The empty record of each history."""
    runs = histories.run
    words = hashed(world.seed, runs[None], 1 + np.arange(structure.flips_per_round)[:, None])

    def patch(agents: Data, places: Data) -> Patch:
        counts = jnp.zeros((world.chances.shape[1], len(agents), len(places)), jnp.int32)
        kind = histories.kind.at[agents[:, None], places[None]].get(mode="clip")
        chances, misread = histories.true_chances[:, places], histories.misread[kind, places[None]]
        return Patch(agents, words[:, :, places], chances, kind, misread, counts)

    def shares(prior: Array) -> Array:
        held = jnp.zeros(histories.log_prior.shape[1], jnp.int32)
        return held.at[prior].add(world.present.astype(jnp.int32)) / (1.0 * world.present.sum())

    held = jax.vmap(shares, 1, 1)(histories.prior)
    log_prior = weighted_product(histories.log_prior.swapaxes(0, 1), held)
    rows, columns = _cut(len(world.present), len(runs), structure.patch)
    patches = jax.vmap(jax.vmap(patch, (None, 0)), (0, None))(rows, columns)
    return Record(jnp.broadcast_to(log_prior, (len(log_prior), len(runs))), patches)


def observe(
    structure: Structure, world: World, record: Record, index: Array
) -> tuple[Record, Evidence]:
    """The evidence of one stretch, given the record of those before it."""

    def one_round(patch: Patch, now: Array) -> tuple[Patch, tuple[Array, Array]]:
        names = jnp.arange(len(patch.counts), dtype=jnp.int32)[None, :, None, None]
        fresh = settle(total((_flip(world, patch, now)[:, None] == names).astype(jnp.int32)))
        counts = patch.counts + fresh
        marks = traits.mark(structure, world, patch.kind, fresh, counts)
        present = world.present.at[patch.agents].get(mode="fill", fill_value=False)
        everyone = jnp.where(present[None, :, None], counts, 0).sum(axis=1)
        return patch._replace(counts=counts), (bitsets.pack(marks), everyone)

    def one_patch(patch: Patch) -> tuple[Array, tuple[Array, Array]]:
        rounds = index * structure.stretch + jnp.arange(structure.stretch)
        patch, seen = lax.scan(one_round, patch, rounds)
        return patch.counts, seen

    def join(x: Array) -> Array:
        """[row, column, ..., run] as [..., row, run]."""
        x = jnp.moveaxis(x, (0, 1), (-3, -2))
        return x.reshape(*x.shape[:-2], -1)

    grid = record.patches.agents.shape[:2]
    in_line = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), record.patches)
    counts, (sets, everyone) = jax.tree.map(
        lambda x: x.reshape(*grid, *x.shape[1:]), lax.map(one_patch, in_line)
    )
    sets = join(sets).swapaxes(2, 3)
    sets = sets.reshape(*sets.shape[:2], -1, sets.shape[-1])[
        :, :, : bitsets.words(len(world.present))
    ]
    ideal = None
    if any(measure.reads_ideal for measure in structure.measures):
        everyone = join(everyone).sum(axis=2)[..., : record.log_prior.shape[1]]
        ideal = jax.vmap(lambda x: _ideal(world, record.log_prior, x, structure.dtype))(everyone)
    return record._replace(patches=record.patches._replace(counts=counts)), Evidence(sets, ideal)


def _cut(agents: int, runs: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The agents of each row and the runs of each column, for patches of about `size` of both."""

    def pieces(length: int, most: int, unit: int) -> np.ndarray:
        count = math.ceil(length / max(most, unit))
        return np.arange(count * unit * math.ceil(length / count / unit)).reshape(count, -1)

    word = min(agents, bitsets.WORD)
    columns = pieces(runs, size // word, VECTOR if runs > 2 else 1)
    return pieces(agents, size // columns.shape[1], word), np.minimum(columns, runs - 1)


def _flip(world: World, patch: Patch, now: Array) -> Array:
    """One round's outcomes as the agents read them, by [flip, agent, run]."""
    for_flip, for_reading = uniform(hashed(patch.keys[:, :, None], now, patch.agents[:, None]))
    if world.recorded is None:
        outcomes = _draw(for_flip, patch.chances[:, None, None])
    else:
        outcomes = world.recorded[now, patch.agents].astype(jnp.int32)[None, :, None]
    # A draw below the chance of misreading is again uniform, and picks the wrong outcome.
    choices, chance = len(patch.chances), patch.misread[None]
    shift = jnp.where(for_reading < chance, 1 + for_reading / chance * (choices - 1), 0)
    return settle((outcomes + shift.astype(jnp.int32)) % choices)


def _draw(draws: Array, chances: Array) -> Array:
    """The outcome of each uniform draw. A coin gives 1, heads, for a draw below its bias."""
    tails = jnp.cumsum(chances[:0:-1], axis=0)
    return (draws[None] < tails).sum(axis=0, dtype=jnp.int32)


def _ideal(world: World, log_prior: Array, everyone: Array, dtype: DTypeLike) -> Ideal:
    """The ideal by [hypothesis, run], from all agents' counts by [outcome, run]."""
    # Normalising keeps the likelihood's logarithms small, so float32 holds their differences.
    fit, _ = normalise(statistics.log_likelihood(everyone.astype(float), log(world.chances)))
    posterior, _ = normalise(log_prior + fit.log_p)
    parts = jnp.broadcast_arrays(posterior.p, log_prior, fit.log_p / world.present.sum())
    return Ideal(*(part.astype(dtype) for part in parts))
