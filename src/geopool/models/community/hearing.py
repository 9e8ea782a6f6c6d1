"""Who hears whom, and the pool of what each listener hears."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from geopool.models.community.structure import Circle, Network, Structure, Tier
from geopool.rules import extended
from geopool.rules.folds import largest, settle, total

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


def hear(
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
            farthest = largest(jnp.where(weights > 0, apart, 0))
            allowed = (apart <= reach[None]) & (True if allowed is None else allowed)
        if allowed is not None:
            weights = settle(jnp.where(allowed, weights, 0))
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
        return settle(jnp.take(x, agents[..., 0], axis=-2, mode="clip"))
    return settle(jax.vmap(partial(jnp.take, axis=-1, mode="clip"), -1, -1)(x, agents))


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
