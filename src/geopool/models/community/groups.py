"""Agents who are copies of each other, found exactly.

A camp is the agents who hold one opinion. Each round's evidence splits the camps into groups,
whose members also share their kind and all that their update reads. A group plays the round as
one agent with a weight, and groups that end it with the same opinion merge into a camp.

The agents' camp numbers are kept as one set of agents per binary digit.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from geopool.models.community import bitsets
from geopool.models.community.round import Opinion
from geopool.rules.folds import AT_ONCE, fold, settle


class Groups(NamedTuple):
    """The groups of a block of runs. Spare places copy the first group, with no members."""

    members: Array
    """By [group, word, run]."""
    traits: Array
    """By [trait, group, run]."""
    camp: Array
    """The camp that each group comes from."""
    overflow: Array
    """By run: whether there were more groups than places."""


def split(camps: Array, traits: Array, everyone: Array, capacity: int) -> Groups:
    """Split camps by traits. Both are sets by [digit or trait, word, run]."""
    sets = settle(jnp.concatenate([camps, traits]))

    def holds(agent: Array) -> Array:
        """Which sets the agent is in."""
        return fold(jnp.bitwise_or, jnp.bitwise_and, sets.swapaxes(0, 1), agent[:, None]) != 0

    def peel(left: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        """Take the first agent left, with all who are in just the same sets."""
        marks = holds(bitsets.first_member(left))
        alike = fold(jnp.bitwise_and, lambda x, mark: jnp.where(mark, x, ~x), sets, marks[:, None])
        return left & ~alike, (left & alike, marks)

    left = jnp.broadcast_to(everyone[:, None], sets.shape[1:])
    left, (members, marks) = lax.scan(peel, left, length=capacity)
    marks = marks.swapaxes(0, 1)
    camp = bitsets.number(marks[: len(camps)])
    return Groups(members, marks[len(camps) :], camp, (left != 0).any(axis=0))


def inherit(opinion: Opinion, camp: Array) -> Opinion:
    """The opinion of each given camp."""

    def take(values: Array) -> Array:
        camps = values.shape[1]
        if camps > 2 * AT_ONCE or len(camp) > camps:
            return settle(jnp.take_along_axis(values, camp[None], 1, mode="promise_in_bounds"))
        # Among few camps, vector selects beat a gather, which goes an element at a time.
        rows, names = values.swapaxes(0, 1)[:, :, None], jnp.arange(camps, dtype=camp.dtype)
        return fold(jnp.add, lambda row, name: jnp.where(camp[None] == name, row, 0), rows, names)

    return jax.tree.map(take, opinion)


def merge(opinion: Opinion) -> Array:
    """For each group, the first group that holds the same opinion, bit for bit.

    Opinions are compared by a 64-bit hash, which confuses about one pair in 10^19.
    """
    values = lax.stop_gradient(jnp.concatenate(jax.tree.leaves(opinion)))
    words = lax.bitcast_convert_type(values, jnp.uint32)
    if words.ndim > values.ndim:
        words = jnp.concatenate([words[..., 0], words[..., 1]])
    factors = np.random.default_rng(0).integers(2**64, size=len(words), dtype=np.uint64) | 1
    hashes = fold(jnp.add, lambda x, by: x.astype(jnp.uint64) * by, words, jnp.asarray(factors))
    names = jnp.arange(len(hashes), dtype=jnp.int32)
    return fold(
        jnp.minimum, lambda x, name: jnp.where(hashes == x[None], name, len(names)), hashes, names
    )


def number_agents(members: Array, camp: Array, places: int) -> Array:
    """The sets, by [digit, word, run], that give each group's camp number to its members."""
    marks = bitsets.digits(camp, places).swapaxes(0, 1)[:, :, None]
    return fold(jnp.bitwise_or, lambda x, mark: jnp.where(mark, x[None], 0), members, marks)


def renumber(first: Array) -> tuple[Array, Array]:
    """From the result of `merge`: whether each group heads its camp, and that camp's rank."""
    heads = first == jnp.arange(len(first), dtype=first.dtype)[:, None]
    ranks = jnp.cumsum(heads, axis=0, dtype=first.dtype) - 1
    return heads, jnp.take_along_axis(ranks, first, 0, mode="promise_in_bounds")
