"""Sets of agents as bits, 64 to a word, so that one operation handles many agents."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from geopool.rules.folds import fold, settle

WORD = 64


def words(agents: int) -> int:
    """The words in a set."""
    return -(-agents // WORD)


def pack(marks: Array) -> Array:
    """Marks by [set, agent, run] as sets by [set, word, run]."""
    sets, agents, runs = marks.shape
    # Two short sums, within bytes and then over them, vectorise where one long sum does not.
    bits = _bits(agents + -agents % 8).reshape(1, 1, -1, 8, 1)
    padded = settle(jnp.pad(marks, [(0, 0), (0, -agents % bits.size), (0, 0)]))
    by_byte = padded.reshape(sets, words(agents), *bits.shape[2:4], runs)
    return settle(jnp.where(by_byte, bits, 0).sum(axis=3)).sum(axis=2)


def unpack(sets: Array, agents: int) -> Array:
    """Undo `pack`."""
    marks = sets[:, :, None] & _bits(agents)[None, None, :, None] != 0
    return marks.reshape(len(sets), -1, sets.shape[-1])[:, :agents]


def size(sets: Array) -> Array:
    """The sizes of sets by [set, word, run]."""
    return fold(jnp.add, lax.population_count, sets.swapaxes(0, 1))


def first_member(agents: Array) -> Array:
    """The set of the first agent in a set by [word, run], or of agent 0 if it is empty."""
    word = jnp.arange(len(agents), dtype=jnp.int32)[:, None]
    first = fold(jnp.minimum, lambda bits, at: jnp.where(bits != 0, at, len(agents)), agents, word)
    lowest = jnp.where(agents != 0, agents & -agents, 1)
    return lowest if len(agents) == 1 else jnp.where(word == first[None] % len(agents), lowest, 0)


def digits(numbers: Array, places: int) -> Array:
    """The binary digits of whole numbers, along a new leading axis."""
    return numbers[None] & _place_values(places, numbers.ndim) != 0


def number(marks: Array) -> Array:
    """The whole numbers whose binary digits lie along the leading axis."""
    values = jnp.asarray(_place_values(len(marks), marks.ndim - 1))
    return fold(jnp.bitwise_or, lambda mark, value: jnp.where(mark, value, 0), marks, values)


def _bits(agents: int) -> np.ndarray:
    return np.uint64(1) << np.arange(min(agents, WORD), dtype=np.uint64)


def _place_values(places: int, ndim: int) -> np.ndarray:
    return (1 << np.arange(places, dtype=np.int32)).reshape(-1, *[1] * ndim)
