"""What the agents see. Every cell of a run shares it, so it is worked out once per run."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from geopool.models.community import bitsets
from geopool.models.community.measures import Ideal
from geopool.models.community.structure import Structure, World
from geopool.rules import statistics
from geopool.rules.folds import settle
from geopool.rules.logspace import log, normalise, weighted_product
from geopool.runtime import hashed, uniform


class Record(NamedTuple):
    """The runs' evidence so far."""

    keys: Array
    """By run and flip within a round."""
    truth: Array
    """By run."""
    counts: Array
    """By outcome, run and agent."""


class Evidence(NamedTuple):
    """A stretch of evidence, by round first and by run last."""

    traits: Array
    """For each yes-or-no fact that an update reads, the set of agents of whom it holds."""
    ideal: Ideal | None
    """By round, hypothesis and run, if a measure reads it."""


class Facts(NamedTuple):
    """Traits by [trait, agent or group, run], as the updates read them."""

    inputs: dict[str, Array]
    kind: Array | None
    """Marks by kind, if there is more than one."""


def begin(structure: Structure, world: World, runs: Array) -> Record:
    """The empty record of each run."""
    words = hashed(world.seed, runs[:, None], np.arange(structure.flips_per_round + 1)[None])
    hypotheses, outcomes = world.chances.shape
    if world.truth is None:
        truth = (runs % hypotheses).astype(jnp.int32)
    else:
        truth = _draw(uniform(words[0, :, 0]), world.truth[:, None])
    counts = jnp.zeros((outcomes, len(runs), len(world.kind)), jnp.int32)
    return Record(words[:, :, 1:].transpose(1, 2, 0), truth, counts)


def observe(
    structure: Structure, world: World, record: Record, index: Array
) -> tuple[Record, Evidence]:
    """The evidence of one stretch, given the record of those before it."""

    def one_round(counts: Array, now: Array) -> tuple[Array, Evidence]:
        outcomes = _flip(world, record, now)
        names = jnp.arange(len(counts), dtype=jnp.int32)[:, None, None, None]
        fresh = settle((outcomes[None] == names).sum(axis=1, dtype=jnp.int32))
        counts = counts + fresh
        traits = bitsets.pack(settle(_traits(structure, world, fresh, counts)))
        wanted = any(measure.reads_ideal for measure in structure.measures)
        ideal = _ideal(world, counts, structure.dtype) if wanted else None
        return counts, Evidence(traits.swapaxes(1, 2), ideal)

    rounds = index * structure.stretch + jnp.arange(structure.stretch)
    counts, evidence = lax.scan(one_round, record.counts, rounds)
    return record._replace(counts=counts), evidence


def read(structure: Structure, world: World, traits: Array) -> Facts:
    """Undo `_traits`, for marks by [trait, agent or group, run]."""
    hypotheses, outcomes = world.chances.shape
    places = structure.flips_per_round.bit_length()
    names = _statistics(structure)
    ends = np.cumsum([(outcomes - 1) * places, *[hypotheses] * len(names)])
    flips, *marks, kind = jnp.split(traits, ends)
    counts = bitsets.number(flips.reshape(places, outcomes - 1, *traits.shape[1:]))
    rest = structure.flips_per_round - counts.sum(axis=0, keepdims=True, dtype=counts.dtype)
    counts = jnp.concatenate([rest, counts]).astype(structure.dtype)
    log_chances = log(world.chances).astype(structure.dtype)
    inputs = dict(zip(names, marks, strict=True))
    inputs["log_likelihood"] = statistics.log_likelihood(settle(counts), log_chances)
    return Facts(inputs, kind if len(kind) else None)


def _statistics(structure: Structure) -> list[str]:
    return [name for name in ("best", "best_now", "nearest") if structure.reads(name)]


def _traits(structure: Structure, world: World, fresh: Array, counts: Array) -> Array:
    """All that tells agents of one credence apart, as marks by [trait, run, agent]."""
    flips = bitsets.digits(fresh[1:], structure.flips_per_round.bit_length())
    traits = [flips.reshape(-1, *fresh.shape[1:])]
    for name in _statistics(structure):
        statistic = statistics.nearest if name == "nearest" else statistics.likeliest
        seen = fresh if name == "best_now" else counts
        traits.append(statistic(seen.astype(jnp.float64), world.chances))
    if (kinds := len(structure.updates)) > 1:
        marks = world.kind[None, None] == jnp.arange(kinds, dtype=jnp.int32)[:, None, None]
        traits.append(jnp.broadcast_to(marks, (kinds, *fresh.shape[1:])))
    return jnp.concatenate(traits)


def _flip(world: World, record: Record, now: Array) -> Array:
    """One round's outcomes as the agents read them, by [flip, run, agent]."""
    agents = jnp.arange(len(world.kind))
    draw = jax.vmap(jax.vmap(lambda key: hashed(key, now, agents)))
    for_flip, for_reading = uniform(draw(record.keys).transpose(2, 1, 0, 3))
    if world.recorded is None:
        outcomes = _draw(for_flip, world.true_chances[record.truth].T[:, None, :, None])
    else:
        outcomes = jnp.broadcast_to(world.recorded[now].astype(jnp.int32), for_flip.shape)
    # A draw below the chance of misreading is again uniform, and picks the wrong outcome.
    choices, chance = world.chances.shape[1], world.misread[None, None]
    shift = jnp.where(for_reading < chance, 1 + for_reading / chance * (choices - 1), 0)
    return (outcomes + shift.astype(jnp.int32)) % choices


def _draw(draws: Array, chances: Array) -> Array:
    """The outcome of each uniform draw. A coin gives 1, heads, for a draw below its bias."""
    tails = jnp.cumsum(chances[:0:-1], axis=0)
    return (draws[None] < tails).sum(axis=0, dtype=jnp.int32)


def _ideal(world: World, counts: Array, dtype: DTypeLike) -> Ideal:
    """The ideal after these flips, by [hypothesis, run]."""
    everyone = jnp.where(world.present[None, None], counts, 0).sum(axis=-1).astype(jnp.float64)
    shares = jnp.zeros(world.log_prior.shape[1]).at[world.prior].add(1.0 * world.present)
    log_prior = weighted_product(world.log_prior.T, shares / shares.sum())[:, None]
    # Normalising keeps the likelihood's logarithms small, so float32 holds their differences.
    fit, _ = normalise(statistics.log_likelihood(everyone, log(world.chances)))
    posterior, _ = normalise(log_prior + fit.log_p)
    parts = jnp.broadcast_arrays(posterior.p, log_prior, fit.log_p / shares.sum())
    return Ideal(*(part.astype(dtype) for part in parts))
