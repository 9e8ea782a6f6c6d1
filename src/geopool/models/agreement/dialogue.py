"""The dialogue, held in every world at once. A partition is a label for each world."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

_CERTAIN = 1e4
"""Log odds beyond any that a float can give, which stand in for infinity."""


class _Talk(NamedTuple):
    rounds: Array
    public: Array
    """The partition that the announcements so far have made common knowledge."""
    cells: Array
    """The number of cells in all the agents' partitions together."""
    refined: Array
    said: Array
    """The log odds announced in the actual world, by round and agent."""


def converse(
    priors: Array, partitions: Array, event: Array, world: Array, longest: int
) -> dict[str, Array]:
    """The dialogue in one `world`, for `priors` and `partitions` by agent and world.

    It has `longest` rounds, of which any after its end repeat the last.
    """
    agents, worlds = partitions.shape
    # Worlds that nobody thinks possible share a cell that never splits, so they prolong nothing.
    partitions = jnp.where(jnp.any(priors > 0, axis=0, keepdims=True), partitions, worlds)

    def count(public: Array) -> Array:
        return jax.vmap(lambda own: _meet(own, public).max() + 1)(partitions).sum()

    def turn(public: Array, agent: tuple[Array, Array]) -> tuple[Array, Array]:
        prior, own = agent
        log_odds = _log_odds(prior, _meet(own, public), event)
        return _meet(public, _classes(log_odds, _rounding(log_odds, worlds))), log_odds[world]

    def one_round(talk: _Talk) -> _Talk:
        public, said = lax.scan(turn, talk.public, (priors, partitions))
        cells = count(public)
        from_now = jnp.arange(longest)[:, None] >= talk.rounds
        said = jnp.where(from_now, said[None], talk.said)
        # A round in which all repeat themselves can still rule out worlds, so words end nothing.
        return _Talk(talk.rounds + 1, public, cells, cells > talk.cells, said)

    silence = jnp.zeros(worlds, int)
    blank = jnp.zeros((longest, agents), priors.dtype)
    start = _Talk(jnp.array(0), silence, count(silence), jnp.array(True), blank)
    talk = lax.while_loop(lambda talk: talk.refined, one_round, start)

    final = talk.said[-1]
    known = partitions == partitions[:, world, None]
    before = _log_odds_given(priors, known, event)
    shared = _log_odds_given(priors, known.all(axis=0, keepdims=True), event)
    changing = _differ(talk.said, final[None], worlds).any(axis=1)
    return {
        "rounds": talk.rounds - 1,
        "rounds_to_settle": jnp.max(changing * jnp.arange(1, longest + 1)) + 1,
        "disagreement": _distance(final.max(), final.min(), worlds),
        "disagreement_before": _distance(before.max(), before.min(), worlds),
        "shortfall": _distance(final, shared, worlds).max(),
        "posterior": jax.nn.sigmoid(final),
        "p_shared": jax.nn.sigmoid(shared),
        "dialogue": jax.nn.sigmoid(talk.said),
    }


def _log_odds(prior: Array, partition: Array, event: Array) -> Array:
    """By world, the log odds on the event given its cell."""
    inside, outside = (
        jax.ops.segment_sum(prior * side, partition, len(prior)) for side in (event, ~event)
    )
    return _log_ratio(inside, outside)[partition]


def _log_odds_given(priors: Array, known: Array, event: Array) -> Array:
    inside, outside = (jnp.sum(priors * (known & side[None]), axis=1) for side in (event, ~event))
    return _log_ratio(inside, outside)


def _log_ratio(inside: Array, outside: Array) -> Array:
    """Finite log odds. To have ruled out one's whole cell is an announcement of its own."""
    return jnp.nan_to_num(jnp.log(inside / outside), True, 2 * _CERTAIN, _CERTAIN, -_CERTAIN)


def _rounding(log_odds: Array, worlds: int) -> Array:
    """How far apart two sums' rounding can put equal log odds.

    On this scale 1e-15 and 2e-15 stay distinct, and so do their complements.
    """
    return jnp.finfo(log_odds.dtype).eps * (256 + 4 * worlds + 4 * jnp.abs(log_odds))


def _differ(first: Array, second: Array, worlds: int) -> Array:
    return jnp.abs(first - second) > _rounding(first, worlds)


def _distance(first: Array, second: Array, worlds: int) -> Array:
    """The difference between two probabilities given as log odds, and exactly 0 if equal."""
    nearer_zero = jnp.where(first + second > 0, -1, 1)
    gap = jax.nn.sigmoid(nearer_zero * first) - jax.nn.sigmoid(nearer_zero * second)
    return jnp.where(_differ(first, second, worlds), jnp.abs(gap), 0)


def _meet(first: Array, second: Array) -> Array:
    """The coarsest partition that refines both."""
    pairs = first * len(first) + second
    return _classes(pairs, jnp.zeros_like(pairs))


def _classes(values: Array, tolerance: Array) -> Array:
    """Labels from 0 up, which are equal where the values are within their tolerance."""
    order = jnp.argsort(values)
    steps = jnp.diff(values[order], prepend=values.min()) > tolerance[order]
    return jnp.zeros(len(values), int).at[order].set(jnp.cumsum(steps, dtype=int))
