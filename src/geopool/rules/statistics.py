"""What an update may read of an agent's evidence, besides its likelihood.

`chances` has a row per hypothesis and a column per outcome. `counts` has a row per outcome, and
any axes after it. Give both in float64: the ties are found with a tolerance that suits it.
"""

import jax.numpy as jnp
from jax import Array

from geopool.platforms import fence, largest
from geopool.rules.distances import squared_distance
from geopool.rules.logspace import finite, log, weighted_product

TIE = 1e-12
"""Values this close, relative to their size, are tied: equality misses true ties."""


def log_likelihood(counts: Array, log_chances: Array) -> Array:
    """The log chance under each hypothesis of one sequence with these counts."""
    return weighted_product(_columns(log_chances, counts), counts)


def likeliest(counts: Array, chances: Array) -> Array:
    """Marks on the hypotheses that make the counts likeliest."""
    return _top(log_likelihood(counts, log(chances)))


def nearest(counts: Array, chances: Array) -> Array:
    """Marks on the hypotheses whose chances lie nearest the observed frequencies."""
    columns, frequencies = _columns(chances, counts), (counts / counts.sum(axis=0)[None])[:, None]
    return _top(-squared_distance(columns, frequencies))


def likeliest_bias(heads: Array, flips: Array, chances: Array) -> Array:
    """`likeliest` for agents with as many flips each, and three or more biases from 0 up to 1."""
    logs = log(chances)
    loss, gain = abs(jnp.diff(logs, axis=0)).T
    even = 1 / (1 + gain / loss)
    top = flips * (finite(logs[1:]) * jnp.stack([1 - even, even], axis=1)).sum(axis=1)
    return _between(heads, flips, even, TIE * (1 - top) / (gain + loss))


def nearest_bias(heads: Array, flips: Array, chances: Array) -> Array:
    """`nearest`, for the same."""
    low, high = chances[:-1, 1], chances[1:, 1]
    return _between(heads, flips, (low + high) / 2, TIE * flips / (4 * (high - low)))


def _between(heads: Array, flips: Array, even: Array, tied: Array) -> Array:
    """Marks by bias, given the frequencies at which neighbours tie, give or take so many heads."""
    fewest = jnp.append(0, jnp.maximum(jnp.ceil(flips * even - tied), 1))
    most = jnp.append(jnp.minimum(jnp.floor(flips * even + tied), flips - 1), flips)
    ends = jnp.expand_dims(jnp.stack([fewest, most]), range(2, heads.ndim + 2))
    fewest, most = fence(ends.astype(heads.dtype))
    return (heads[None] >= fewest) & (heads[None] <= most)


def _columns(table: Array, counts: Array) -> Array:
    """The table as [outcome, hypothesis, ...], to broadcast against a row of counts."""
    return jnp.expand_dims(table.T, range(2, counts.ndim + 1))


def _top(values: Array) -> Array:
    top = largest(values)[None]
    return values >= fence(top - TIE * (1 + jnp.abs(top)))
