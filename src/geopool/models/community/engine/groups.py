"""Agents who are copies of each other, found exactly.

A camp is the agents who hold one opinion. Each round's evidence splits the camps into groups, whose
members also share their traits: their kind, and all that their update reads. A group plays the
round as one agent with a weight, and groups that end it with the same opinion merge into a camp.

A set of agents is kept as bits, 64 to a word, so that one operation handles many agents. The
agents' camp numbers are one set for each binary digit.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from geopool.platforms import fence, fold, pick, scan

WORD = 64


class Groups(NamedTuple):
    """The groups of a block of runs. Spare rows copy the first group, with no members."""

    members: Array
    """By [group, word, run]."""
    traits: Array
    """By [trait, group, run]."""
    camp: Array
    """The camp that each group comes from."""
    overflow: Array
    """By run: whether there were more groups than rows."""


def split(camps: Array, traits: Array, everyone: Array, capacity: int) -> Groups:
    """Split camps by traits. Both are sets by [digit or trait, word, run]."""
    sets = fence(jnp.concatenate([camps, traits]))

    def peel(left: Array) -> tuple[Array, Array]:
        """Take the first agent left, with all who are in just the same sets."""
        marks = _hold(sets, _first_member(left)[None])
        alike = fold(jnp.bitwise_and, lambda x, mark: jnp.where(mark, x, ~x), sets, marks[:, None])
        return left & ~alike, left & alike

    left, members = scan(peel, jnp.broadcast_to(everyone[:, None], sets.shape[1:]), capacity)
    first = fence(jax.vmap(_first_member)(members))[None]
    camp, traits = number(_hold(camps[:, None], first)), _hold(traits[:, None], first)
    return Groups(members, traits, camp, (left != 0).any(axis=0))


@jax.custom_jvp
def merge(opinion: Any) -> Array:
    """For each row, the first row that holds the same opinion, bit for bit.

    Opinions are compared by a 64-bit hash, which confuses about one pair in 10^19.
    """
    rng = np.random.default_rng(0)

    def term(values: Array, factor: Array) -> Array:
        bits = lax.bitcast_convert_type(values, f"uint{8 * values.dtype.itemsize}").astype(
            np.uint64
        )
        # A product carries only upward, so a float64's sign and exponent must be moved down.
        return (bits ^ bits >> 32 if values.dtype.itemsize == 8 else bits) * factor

    def hashed(values: Array) -> Array:
        factors = rng.integers(2**64, size=len(values), dtype=np.uint64) | 1
        return fold(jnp.add, term, values, jnp.asarray(factors))

    first, *rest = map(hashed, jax.tree.leaves(opinion))
    hashes, names = sum(rest, first), jnp.arange(len(first), dtype=jnp.int32)
    return fold(
        jnp.minimum, lambda x, name: jnp.where(hashes == x[None], name, len(names)), hashes, names
    )


@merge.defjvp
def _merge_with_slopes(opinions: tuple[Any], slopes: tuple[Any]) -> tuple[Array, Any]:
    """Under differentiation, equal opinions are the same only if their derivatives are equal."""
    first = merge((opinions, slopes))
    return first, np.zeros(first.shape, jax.dtypes.float0)


def find_camps[T](opinion: T, present: Array) -> tuple[T, Array, Array]:
    """From each agent's opinion: each camp's, the agents' camp numbers, and the count of camps."""
    first = fence(jnp.where(present[:, None], merge(opinion), 0))
    agent = jnp.arange(len(first), dtype=jnp.int32)[:, None]
    so_far = fence(jnp.cumsum(first == agent, axis=0, dtype=jnp.int32))
    camp = pick(so_far, first) - 1
    founder = fold(jnp.add, lambda count: (count[None] <= agent).astype(jnp.int32), so_far[:-1])
    camps = pack(digits(camp, (len(first) - 1).bit_length()))
    return jax.tree.map(lambda x: pick(x, founder), opinion), camps, so_far[-1]


def number_agents(members: Array, camp: Array, places: int) -> Array:
    """The sets, by [digit, word, run], that give each group's camp number to its members."""

    def term(members: Array, camp: Array) -> Array:
        return jnp.where(digits(camp, places)[:, None], members[None], 0)

    return fold(jnp.bitwise_or, term, members, camp)


def words(agents: int) -> int:
    """The words in a set."""
    return -(-agents // WORD)


def pack(marks: Array) -> Array:
    """Marks by [set, agent, run] as sets by [set, word, run]."""
    sets, agents, runs = marks.shape
    # Two short sums, within bytes and then over them, vectorise where one long sum does not.
    bits = _bits(agents + -agents % 8).reshape(1, 1, -1, 8, 1)
    absent = fence(jnp.zeros((sets, -agents % bits.size, runs), bool))  # A pad is far slower.
    padded = fence(jnp.concatenate([marks, absent], axis=1))
    by_byte = padded.reshape(sets, words(agents), *bits.shape[2:4], runs)
    in_byte = jnp.where(by_byte, bits[:, :, :1].astype(np.uint8), 0).sum(axis=3, dtype=np.uint8)
    return (fence(in_byte) * bits[:, :, :, 0]).sum(axis=2)


def unpack(sets: Array, agents: int) -> Array:
    """Undo `pack`."""
    marks = sets[:, :, None] & _bits(agents)[None, None, :, None] != 0
    return marks.reshape(len(sets), -1, sets.shape[-1])[:, :agents]


def size(sets: Array) -> Array:
    """The sizes of sets by [set, word, run]."""
    return fold(jnp.add, lambda x: lax.population_count(x).astype(jnp.int32), sets.swapaxes(0, 1))


def digits(numbers: Array, places: int) -> Array:
    """The binary digits of whole numbers, along a new leading axis."""
    return numbers[None] & _place_values(places, numbers.ndim) != 0


def number(marks: Array) -> Array:
    """The whole numbers whose binary digits lie along the leading axis."""
    values = jnp.asarray(_place_values(len(marks), marks.ndim - 1))
    return fold(jnp.bitwise_or, lambda mark, value: jnp.where(mark, value, 0), marks, values)


def _hold(sets: Array, agent: Array) -> Array:
    """Whether sets hold the one member of another. Both are by [..., word, run]."""
    by_word = (jnp.moveaxis(x, -2, 0) for x in (sets, agent))
    return fold(jnp.bitwise_or, jnp.bitwise_and, *by_word) != 0


def _first_member(agents: Array) -> Array:
    """The set of the first agent in a set by [word, run], or of agent 0 if it is empty."""
    lowest = jnp.where(agents != 0, agents & -agents, 1)
    if len(agents) == 1:
        return lowest
    word = jnp.arange(len(agents), dtype=jnp.int32)[:, None]
    first = fold(jnp.minimum, lambda bits, at: jnp.where(bits != 0, at, len(agents)), agents, word)
    return fence(jnp.where(word == jnp.where(first < len(agents), first, 0)[None], lowest, 0))


def _bits(agents: int) -> np.ndarray:
    return np.uint64(1) << np.arange(min(agents, WORD), dtype=np.uint64)


def _place_values(places: int, ndim: int) -> np.ndarray:
    return (1 << np.arange(places, dtype=np.int32)).reshape(-1, *[1] * ndim)
