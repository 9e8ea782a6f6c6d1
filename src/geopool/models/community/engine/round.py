"""One round: update, then pool. It serves single agents and weighted groups of them alike.

Arrays are laid out as [hypothesis, agent or group, run], so the runs fill the vector lanes.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from geopool.models.community.engine.evidence import Facts
from geopool.models.community.engine.structure import (
    Circle,
    Network,
    Structure,
    Tier,
    World,
    shared_numbers,
)
from geopool.platforms import fence, largest, total
from geopool.rules import Rule, extended
from geopool.rules.logspace import Credence

MARGIN = 1 + 1e-5
"""Distances often land exactly on epsilon, and rounding must not decide those ties."""

FEWEST = 16
"""The listeners that are handled together, however many sources they have."""


class Heard(NamedTuple):
    """What listeners hear, by [..., listener, run]."""

    mass: extended.Logs
    size: Array
    """The agents in the neighbourhood, the listener included."""
    farthest: Array
    """The largest distance to a source, or NaN if any is."""


class Opinion(NamedTuple):
    """All that an agent carries from one round to the next, besides its record."""

    log_p: Array
    neighbours: Array | None
    """The size of its last neighbourhood, by [1, agent, run], if an update reads that."""
    order: Array | None
    """If the pool compounds: the exponent that extends the range of each of `log_p`."""


class Played(NamedTuple):
    """What happened in a round."""

    updated: Credence
    pooled: Credence
    stuck: Array
    """How often each agent kept its credence because every hypothesis was ruled out."""
    farthest: Array
    """From each agent, a distance within which it has all its contacts."""
    faults: dict[Rule, Array]
    """Where each of the users' own rules gave NaN."""


def play_round(
    structure: Structure,
    tier: Tier,
    world: World,
    network: Network,
    numbers: Mapping[str, Array],
    opinion: Opinion,
    facts: Facts,
    weights: Array,
    now: Array,
) -> tuple[Opinion, Played]:
    """Play round `now`, counted from 0. Numbers are by [kind, run], or [1, run] if shared."""
    shared = shared_numbers(numbers)
    own = {name: _by_kind(facts, list(values[:, None])) for name, values in numbers.items()}
    neighbours = None if opinion.neighbours is None else opinion.neighbours[0]
    before = extended.Logs(opinion.log_p, opinion.order)
    shown = extended.for_update(before, facts.inputs["log_likelihood"])
    offered = {**own, **facts.inputs, "log_p": shown.log_p, "neighbours": neighbours}

    shape = opinion.log_p.shape
    masses = {rule: jnp.broadcast_to(rule.apply(offered), shape) for rule in structure.updates}
    log_mass = _by_kind(facts, [masses[rule] for rule in structure.updates])
    kept, updated, refuted = extended.normalise(extended.updated(shown, log_mass), before)
    faults = {
        rule: _by_kind(facts, [_broken(masses[rule]) & (x == rule) for x in structure.updates])
        for rule in masses
    }
    stuck = refuted.astype(weights.dtype)
    if tier.hearing == "none":
        played = Played(updated, updated, stuck, jnp.zeros_like(stuck[:1]), faults)
        return opinion._replace(**kept._asdict()), played

    heard = _hear(structure, tier, network, kept, updated.p, weights, own["epsilon"], shared)
    listens = (own["epsilon"] > 0) & ((now + 1) % world.pool_every == 0)
    pools = listens & (heard.size > 1)
    after, pooled, contradicted = extended.normalise(heard.mass, kept, ~pools, updated.p)
    faults[structure.pool] = pools & _broken(heard.mass.log_p)
    faults[structure.distance] = listens & jnp.isnan(heard.farthest)
    if neighbours is not None:
        neighbours = jnp.where(listens, heard.size, neighbours)[None]
    stuck += (pools & contradicted).astype(weights.dtype)
    played = Played(updated, pooled, stuck, heard.farthest, faults)
    return Opinion(after.log_p, neighbours, after.order), played


def _by_kind(facts: Facts, choices: list[Array]) -> Array:
    """For each agent, the choice of its kind."""
    chosen = choices[0]
    if facts.kind is not None:
        for marks, choice in zip(facts.kind[1:], choices[1:], strict=False):
            chosen = jnp.where(
                marks.reshape((1,) * (choice.ndim - 2) + marks.shape), choice, chosen
            )
    return chosen


def _broken(log_mass: Array) -> Array:
    return ~(log_mass < jnp.inf).all(axis=0)


def _hear(
    structure: Structure,
    tier: Tier,
    network: Network,
    logs: extended.Logs,
    p: Array,
    weights: Array,
    epsilon: Array,
    numbers: Mapping[str, Array],
) -> Heard:
    """Pool each listener's neighbourhood. Every listener is also a source, of the given weight."""

    def listen(own: Array, reach: Array, sources: Any, weights: Array, allowed: Any) -> Heard:
        """Listeners by [listener, run], of sources by [source, listener, run]."""
        farthest, (logs, q) = jnp.zeros_like(weights[0]), sources
        if tier.hearing == "near":
            apart = structure.distance.apply({**pairwise, "p": own[:, None], "q": q})
            farthest = largest(apart)
            allowed = (apart <= reach[None]) & (True if allowed is None else allowed)
        if allowed is not None:
            weights = fence(jnp.where(allowed, weights, 0))
        by_source = jax.tree.map(lambda x: x.swapaxes(0, 1), logs)
        mass = extended.pool(structure.pool, by_source, weights, numbers)
        return Heard(mass, total(weights), farthest)

    def listen_to_all(own: Array, reach: Array, allowed: Array | None) -> Heard:
        sources = jax.tree.map(lambda x: x[:, :, None], (logs, p))
        return listen(own, reach, sources, weights[:, None], allowed)

    def listen_to_contacts(listeners: Array, contacts: Array, real: Array) -> Heard:
        sources = jax.tree.map(lambda x: _pick(x, contacts), (logs, p))
        own, within = _pick(p, listeners), _pick(reach, listeners)
        return listen(own, within, sources, _pick(weights, contacts), real)

    def listen_in(circle: Circle) -> Heard:
        at_once = tier.pairs // (len(circle.contacts) * p[:, 0].size)
        return _in_slices(listen_to_contacts, list(circle), at_once)

    pairwise = {name: values[None] for name, values in numbers.items()}
    reach = jnp.broadcast_to(epsilon * MARGIN, weights.shape)
    if isinstance(network, tuple):
        place = jnp.argsort(jnp.concatenate([circle.listeners for circle in network]), axis=0)
        parts = [listen_in(circle) for circle in network]
        return jax.tree.map(lambda *x: _pick(jnp.concatenate(x, axis=-2), place), *parts)

    listeners = (p, reach, network)
    at_once = len(weights) if tier.hearing == "all" else tier.pairs // weights.size
    return _in_slices(listen_to_all, listeners, at_once)


def _pick(x: Array, agents: Array) -> Array:
    """Some agents of [..., agent, run]. They are named by [..., run], or by [..., 1] for all."""
    if agents.shape[-1] == 1:
        return fence(jnp.take(x, agents[..., 0], axis=-2, mode="clip"))
    return fence(jax.vmap(partial(jnp.take, axis=-1, mode="clip"), -1, -1)(x, agents))


def _in_slices(listen: Callable[..., Heard], inputs: Sequence[Any], at_once: int) -> Heard:
    """`listen(*inputs)` for some listeners at a time. Inputs are by [..., listener, run]."""
    listeners, at_once = inputs[0].shape[-2], max(at_once, FEWEST)
    if at_once >= listeners:
        return listen(*inputs)
    heard = lax.map(lambda some: listen(*some), jax.tree.map(lambda x: _slice(x, at_once), inputs))
    return jax.tree.map(lambda x: _join(x, listeners), heard)


def _slice(x: Array, length: int) -> Array:
    """[..., listener, run] as [slice, ..., listener, run], padded with the last listener."""
    padded = jnp.pad(x, [(0, 0)] * (x.ndim - 2) + [(0, -x.shape[-2] % length), (0, 0)], "edge")
    return jnp.moveaxis(padded.reshape(*x.shape[:-2], -1, length, x.shape[-1]), -3, 0)


def _join(x: Array, listeners: int) -> Array:
    """Undo `_slice`."""
    return jnp.moveaxis(x, 0, -3).reshape(*x.shape[1:-2], -1, x.shape[-1])[..., :listeners, :]
