"""Three ways to count an election: the generating function, enumeration and Monte Carlo.

Each gives a `Count`. Only positive terms are added, so tiny chances keep their digits.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from geopool.models.election.shared import add_up

AT_ONCE = 1024
"""The elections that are listed or drawn at a time."""

Average = Callable[[Callable[[Array, Array], Any]], Any]
"""Adds up a function of leads and their weights over the shared error."""


class Count(NamedTuple):
    """Chances, up to one common factor."""

    distribution: Array
    """Of each total of votes, from 0 up."""
    decisive: Array
    """By state, that the other states leave the win to depend on it."""


def normal_cdf(x: Array) -> Array:
    """Φ, with all the digits of its lower tail."""
    return lax.erfc(x * -(0.5**0.5)) / 2


def exact(average: Average, votes: np.ndarray, needed: Array, most_needed: int) -> Count:
    """Multiply out Π (q + p·x^votes), the primer's equation 11, at each shared error."""
    order = np.argsort(votes, kind="stable")

    def summed(leads: Array, weights: Array) -> Count:
        each = jax.vmap(partial(_multiply_out, votes[order], needed, most_needed))(leads[:, order])
        return Count(weights @ each.distribution, (weights @ each.decisive)[np.argsort(order)])

    return average(summed)


def _multiply_out(votes: np.ndarray, needed: Array, most_needed: int, lead: Array) -> Count:
    """The count for independent states, in rising order of votes."""
    p, q = normal_cdf(lead), normal_cdf(-lead)
    # Most states are small, and their product is a short polynomial.
    small = int(np.searchsorted(np.cumsum(votes), votes.sum() / 3))
    stages = [slice(*ends) for ends in pairwise(sorted({0, small, len(votes)}))]

    def forwards(so_far: Array, state: tuple[Any, ...]) -> tuple[Array, Array]:
        count, p, q = state
        raised = _window(jnp.pad(so_far, (room, 0)), room - count, len(so_far))
        return q * so_far + p * raised, so_far[:most_needed]

    distribution, earlier = jnp.ones(1, lead.dtype), []
    for stage in stages:
        room = int(votes[stage].max())
        distribution = jnp.pad(distribution, (0, int(votes[stage].sum())))
        distribution, before = lax.scan(forwards, distribution, (votes[stage], p[stage], q[stage]))
        earlier.append(before)

    # `value` is the chance to win from each total with the states still to come. For a favourite
    # it is that less 1, so that no digits cancel in the difference.
    wins = jnp.arange(len(distribution)) >= needed
    won = (jnp.sum(distribution * wins) < 0.5).astype(lead.dtype)
    value, decisive = wins + (won - 1), []

    def backwards(value: Array, state: tuple[Any, ...]) -> tuple[Array, Array]:
        count, p, q, before = state
        raised = _window(jnp.concatenate([value, jnp.full(room, won)]), count, len(value))
        return q * value + p * raised, jnp.sum(before * (raised - value))

    for stage, before in zip(reversed(stages), reversed(earlier), strict=True):
        room, states = int(votes[stage].max()), (votes[stage], p[stage], q[stage], before)
        value, chances = lax.scan(backwards, value[: before.shape[1]], states, reverse=True)
        decisive.append(chances)
    return Count(distribution, jnp.maximum(jnp.concatenate(decisive[::-1]), 0))


def _window(values: Array, start: Array, length: int) -> Array:
    return lax.dynamic_slice_in_dim(values, start, length, allow_negative_indices=False)


def enumeration(
    average: Average, votes: np.ndarray, needed: Array, lead: Array, uncertain: np.ndarray
) -> Count:
    """List every way in which the `uncertain` states can go."""
    inner, outer = np.split(uncertain, [AT_ONCE.bit_length() - 1])

    def ways(states: np.ndarray) -> np.ndarray:
        won = np.zeros((2 ** len(states), len(votes)), bool)
        won[:, states] = np.arange(len(won))[:, None] >> np.arange(len(states)) & 1
        return won

    def chances(leads: Array, states: np.ndarray) -> Array:
        p, q = (normal_cdf(sign * leads[:, None, states]) for sign in (1, -1))
        return jnp.where(ways(states)[None, :, states], p, q).prod(axis=2)

    def summed(leads: Array, weights: Array) -> Array:
        return (weights[:, None] * chances(leads, outer)).T @ chances(leads, inner)

    weights = average(summed)
    start = jnp.asarray(ways(outer)) | (lead == jnp.inf)[None]
    return add_up(
        lambda at: _tally(start[at][None] | ways(inner), weights[at], votes, needed), len(start)
    )


def monte_carlo(
    key: Array, votes: np.ndarray, needed: Array, lead: Array, slope: Array, draws: int
) -> Count:
    """Draw elections, each with a shared error and an error for every state."""

    def some(at: Array) -> Count:
        errors = jax.random.normal(jax.random.fold_in(key, at), (AT_ONCE, 1 + len(votes)))
        won = lead[None] + slope[None] * errors[:, :1] + errors[:, 1:] > 0
        wanted = at * AT_ONCE + jnp.arange(AT_ONCE) < draws
        return _tally(won, wanted.astype(lead.dtype), votes, needed)

    return add_up(some, -(-draws // AT_ONCE))


def _tally(won: Array, weights: Array, votes: np.ndarray, needed: Array) -> Count:
    """The count of some weighted elections, with `won` by election and state."""
    gained = won * votes[None]
    totals = gained.sum(axis=1)
    others = totals[:, None] - gained
    decides = (others < needed) & (others + votes[None] >= needed)
    return Count(jnp.bincount(totals, weights, length=votes.sum() + 1), weights @ decides)
