"""Traits: the yes-or-no facts that tell agents of one credence apart.

They are the digits of this round's counts, the marks of each statistic that an update reads, and
the agent's kind. Arrays are laid out as [trait, agent or group, run].
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from geopool.models.community import bitsets
from geopool.models.community.structure import Structure, World
from geopool.rules import statistics
from geopool.rules.folds import settle
from geopool.rules.logspace import log


class Facts(NamedTuple):
    """Traits as the updates read them."""

    inputs: dict[str, Array]
    kind: Array | None
    """Marks by kind, if there is more than one."""


def mark(structure: Structure, world: World, kind: Array, fresh: Array, counts: Array) -> Array:
    """The traits of agents with these counts of each outcome, in this round and so far."""
    flips = bitsets.digits(fresh[1:], structure.flips_per_round.bit_length())
    marks = [flips.reshape(-1, *fresh.shape[1:])]
    for name in _statistics(structure):
        statistic = statistics.nearest if name == "nearest" else statistics.likeliest
        seen = fresh if name == "best_now" else counts
        marks.append(statistic(settle(seen.astype(jnp.float64)), world.chances))
    if (kinds := len(structure.updates)) > 1:
        of_kind = kind[None] == jnp.arange(kinds, dtype=jnp.int32)[:, None, None]
        marks.append(jnp.broadcast_to(of_kind, (kinds, *fresh.shape[1:])))
    return settle(jnp.concatenate(settle(marks)))


def read(structure: Structure, world: World, traits: Array) -> Facts:
    """Undo `mark`."""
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
