"""Log probabilities of unlimited range, for pools that compound.

Each round of upco multiplies the logarithms by the number of agents heard, so they soon pass any
float. Their order and ratios still decide who believes what once the leading hypothesis is refuted
or disputed. So each logarithm is kept as `log_p * unit**order`, where `unit` is a large power of
two. Wherever `order` is positive, the size of `log_p` lies between `unit` and its square.

Under other pools `order` is None, and every function here does just the ordinary thing.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from geopool.platforms import fence, largest, shortcut
from geopool.rules import logspace
from geopool.rules.logspace import Credence, each, finite, is_zero, wide_total
from geopool.rules.rule import Rule


class Logs(NamedTuple):
    """Logarithms by [hypothesis, ...]."""

    log_p: Array
    order: Array | None


def for_update(logs: Logs, log_likelihood: Array) -> Logs:
    """The same logarithms, in a form whose `log_p` an update can treat as plain ones.

    An update may compare hypotheses, so those that the evidence leaves in the lead must lead in
    `log_p` too.
    """
    if logs.order is None:
        return logs
    leading = _least_order(logs.log_p + log_likelihood, logs.order)
    steps = jnp.clip(logs.order - leading, 0, 2)
    return Logs(logs.log_p * _units(steps, 0, 2), logs.order - steps)


def updated(shown: Logs, log_mass: Array) -> Logs:
    """What an update made of `shown.log_p`. A logarithm that it made small has order 0."""
    if shown.order is None:
        return Logs(log_mass, None)
    return Logs(log_mass, jnp.where(abs(log_mass) > _unit(log_mass) ** 0.5, shown.order, 0))


def pool(rule: Rule, sources: Logs, weights: Array, numbers: Mapping[str, Array]) -> Logs:
    """The pool of sources by [source, hypothesis, ...]."""
    log_p, order = sources
    if order is None:
        return Logs(rule.apply({**numbers, "log_p": log_p, "weights": weights}), None)

    zero = is_zero(log_p)
    summed, top = wide_total(
        finite(log_p), jnp.where(zero, -jnp.inf, -order), 1 / _unit(log_p), weights
    )
    ruled_out, top = is_zero(top), jnp.where(jnp.isinf(top), 0, -top)
    if rule.built_in:
        # The product of all sources is one source, which spares a number for every pair.
        log_p, weights = jnp.where(ruled_out, -jnp.inf, summed)[None], jnp.ones_like(weights[:1])
    else:
        scaled = jnp.where(zero, log_p, finite(log_p) * _units(order - top[None], -1, 0))
        log_p = jnp.where(weights[:, None] > 0, scaled, 0)
    return Logs(rule.apply({**numbers, "log_p": log_p, "weights": weights}), top)


def normalise(
    mass: Logs, otherwise: Logs, keep: Array | bool = False, p: Array | None = None
) -> tuple[Logs, Credence, Array]:
    """`logspace.normalise`: the result in this form and as a credence, and whether it was empty.

    In the credence, a logarithm beyond the range of floats is minus infinity. `keep` needs `p`, the
    probabilities of `otherwise`.
    """

    def plainly(log_mass: Array) -> tuple[Credence, Array]:
        if p is None:
            return logspace.normalise(log_mass, otherwise.log_p)
        return logspace.normalise_or_keep(log_mass, Credence(otherwise.log_p, p), keep)

    if mass.order is None or otherwise.order is None:
        credence, empty = plainly(mass.log_p)
        return Logs(credence.log_p, None), credence, empty
    log_mass, order = _with_leader_near(*_balanced(mass.log_p, mass.order))
    credence, empty = plainly(log_mass)
    order = jnp.where(each(empty | keep), otherwise.order, order)
    plain = jnp.where(order > 3, -jnp.inf, credence.log_p * _units(order, 0, 3))
    return Logs(credence.log_p, order), Credence(plain, credence.p), empty


def _with_leader_near(log_mass: Array, order: Array) -> tuple[Array, Array]:
    """A proportional mass whose largest logarithm is small, as it is unless refuted or disputed."""
    near = abs(largest(log_mass)) < _unit(log_mass) ** 0.25

    def shifted() -> tuple[Array, Array]:
        leading = _least_order(log_mass, order)
        top = finite(largest(jnp.where(order == leading, log_mass, -jnp.inf)))
        shift = each(jnp.where(near, 0, top)) * _units(leading - order, -1, 0)
        return _balanced(log_mass - shift, order)

    return shortcut(near.all, lambda: (log_mass, order), shifted)


def _unit(like: Array) -> float:
    """The largest power of two whose fifth power is a float."""
    return 2.0 ** ((jnp.finfo(like.dtype).maxexp - 1) // 5)


def _units(steps: Array, fewest: int, most: int) -> Array:
    """`unit**steps`, exactly, for steps up to `most`. Below `fewest` it is 0."""
    factor = jnp.zeros_like(steps)
    for step in range(fewest, most + 1):
        factor = jnp.where(steps >= step, _unit(steps) ** step, factor)
    return factor


def _least_order(log_p: Array, order: Array) -> Array:
    """The order of the likeliest hypothesis, by [1, ...]."""
    return -largest(jnp.where(is_zero(log_p), -jnp.inf, -order))[None]


def _balanced(log_p: Array, order: Array) -> tuple[Array, Array]:
    """The same logarithms, with each size back in its range."""
    size, unit = abs(finite(log_p)), _unit(log_p)
    steps = sum((size >= unit**power).astype(order.dtype) for power in range(1, 5)) - 1
    steps = fence(jnp.where(size > 0, jnp.maximum(steps, -order), -order))
    return fence((log_p * _units(-steps, -3, 1), order + steps))
