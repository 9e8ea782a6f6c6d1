"""Arithmetic on log probabilities, in which zero (minus infinity) is exact.

Hypotheses lie along the leading axis, and every function broadcasts over the axes after it.
No function here gives NaN for a zero, in its value or in its gradient.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from geopool.platforms import (
    cheaper,
    exp_of_negative,
    fence,
    fold,
    for_reuse,
    largest,
    shortcut,
    total,
)

Numbers = Array | float


class Credence(NamedTuple):
    """A normalised distribution, as logarithms and as probabilities."""

    log_p: Array
    p: Array


def each(values: Numbers) -> Numbers:
    """Values that do not depend on the hypothesis, ready to broadcast against those that do."""
    return jnp.expand_dims(values, 0) if jnp.ndim(values) else values


def is_zero(log_p: Array) -> Array:
    """Where a probability is exactly zero."""
    return log_p == -jnp.inf


def finite(log_p: Array) -> Array:
    """`log_p` with 0 in place of minus infinity, for the branch that a `where` discards."""
    return jnp.where(is_zero(log_p), 0, log_p)


def log(p: Array) -> Array:
    """The logarithm, with a finite gradient at zero."""
    return jnp.where(p > 0, jnp.log(jnp.where(p > 0, p, 1)), -jnp.inf)


def power(log_p: Array, exponent: Numbers) -> Array:
    """The logarithm of p to a power, where 0 to the power 0 is 1."""
    exponent = each(exponent)
    return jnp.where(is_zero(log_p) & (exponent > 0), -jnp.inf, exponent * finite(log_p))


def plus(log_p: Array, marks: Array, amount: Numbers) -> Array:
    """The logarithm of p, with an amount added to each marked hypothesis. Adding 0 is exact."""
    adds = each(amount) > 0
    amount = jnp.where(adds, each(amount), 1)

    def add(marked: Array) -> Array:
        return jnp.log(jnp.exp(marked) + amount)

    def any_marks() -> Array:
        return jnp.where(marks & adds, add(log_p), log_p)

    def one_mark() -> Array:
        """Without ties, one logarithm serves for all hypotheses."""
        marked = total(jnp.where(marks, log_p, 0))[None]
        return jnp.where(marks & adds, fence(add(marked)), log_p)

    return shortcut(lambda: (total(marks.astype(jnp.int32)) <= 1).all(), one_mark, any_marks)


def log_total(log_p: Array) -> Array:
    """The logarithm of the sum of the probabilities."""
    top = finite(lax.stop_gradient(largest(log_p)))
    return fence(top + log(total(exp_of_negative(log_p - each(top)))))


def weighted_product(log_p: Array, weights: Array) -> Array:
    """The logarithm of the product of p to the power of its weight, over leading sources.

    A zero stands in as the most negative float, so a weight of 0 cancels it. Finite logarithms
    stop at that float's square root (see `normalise`), so the sums cannot be confused.
    """
    lowest = jnp.finfo(log_p.dtype).min
    summed = fold(jnp.add, jnp.multiply, for_reuse(jnp.maximum(log_p, lowest)), weights[:, None])
    return jnp.where(summed < -(float(-lowest) ** 0.75), -jnp.inf, summed)


def weighted_total(log_p: Array, weights: Array) -> Array:
    """The logarithm of the weighted sum of the probabilities, over leading sources.

    Many sets of weights may share the sources, so each source gets one exponential: p is written
    as a factor times a whole power of a tiny unit.
    """
    limits = jnp.finfo(log_p.dtype)
    log_unit = 0.45 * math.log(limits.tiny)
    order = jnp.floor(lax.stop_gradient(log_p) / log_unit)
    has_digits = abs(log_p) < 1 / limits.eps
    factor = jnp.exp(jnp.where(has_digits, log_p - order * log_unit, 0))
    summed, first = wide_total(
        jnp.where(is_zero(log_p), 0, factor), order, math.exp(log_unit), weights
    )
    return first * log_unit + log(summed)


def wide_total(factor: Array, order: Array, unit: float, weights: Array) -> tuple[Array, Array]:
    """The weighted sum of `factor * unit**order` over leading sources, as a factor and an order.

    The unit is so small that only a sum's two lowest orders can count.
    """

    def heard(order: Array, weight: Array) -> Array:
        return jnp.where(weight > 0, order, jnp.inf)

    def term(order: Array, factor: Array, weight: Array) -> Array:
        below = jnp.where(order == first + 1, unit, 0)
        return weight * factor * jnp.where(order == first, 1, below)

    (order, factor), weights = fence((order, factor)), weights[:, None]
    first = fold(jnp.minimum, heard, order, weights)
    return fold(jnp.add, term, order, factor, weights, at_once=8), first


def normalise(log_mass: Array, otherwise: Array | None = None) -> tuple[Credence, Array]:
    """The credence proportional to a mass, and whether the mass was empty.

    An empty mass gives way to the log credence `otherwise`, or else to the uniform one.
    """
    # A core puts it in the mass's place, which spares an exponential. A GPU reads it just once.
    early = 0.0 if otherwise is None else cheaper(to_compute=otherwise, to_read=0.0)
    (log_p, p), empty = _normalised(log_mass, early)
    if otherwise is not None:
        log_p = cheaper(to_compute=log_p, to_read=jnp.where(each(empty), otherwise, log_p))
    return Credence(fence(log_p), fence(cheaper(to_compute=p, to_read=jnp.exp(log_p)))), empty


def normalise_or_keep(
    log_mass: Array, kept: Credence, keep: Array | bool
) -> tuple[Credence, Array]:
    """`normalise`, but with `kept` exactly as it is wherever `keep` is set or the mass is empty."""
    (log_p, p), empty = _normalised(log_mass, 0.0)
    stands = each(empty | keep)
    log_p, p = fence(jnp.where(stands, kept.log_p, log_p)), jnp.where(stands, kept.p, p)
    return Credence(log_p, cheaper(to_compute=p, to_read=jnp.exp(log_p))), empty


def _normalised(log_mass: Array, if_empty: Numbers) -> tuple[Credence, Array]:
    """Tiny probabilities stop at a finite floor, so repeated products never make them zeros."""
    log_mass = fence(log_mass)
    top = lax.stop_gradient(largest(log_mass))

    def shifted(top: Array) -> Array:
        return jnp.where(each(is_zero(top)), if_empty, log_mass - each(finite(top)))

    mass = fence(exp_of_negative(shifted(top)))
    size = total(mass)
    # Behind the fence `top` is new to XLA, so it shifts again and does not store the shifted mass.
    top, log_size, share = fence((top, jnp.log(size), 1 / size))
    log_p, floor = shifted(top) - each(log_size), -(float(jnp.finfo(mass.dtype).max) ** 0.5)
    log_p = jnp.where(is_zero(log_p) | (log_p > floor), log_p, floor)
    return Credence(log_p, mass * each(share)), is_zero(top)
