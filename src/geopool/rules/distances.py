"""Distances between two credences, given as probabilities."""

import math

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from geopool.platforms import fence, fold
from geopool.rules.rule import distance

Chances = Float[Array, "hypothesis *#batch"]
Number = Float[Array, "*batch"]


@distance.having(diameter=2)
def l1(p: Chances, q: Chances) -> Number:
    """Σ|p - q|, from 0 to 2: the distance of Pettigrew and Weisberg.

    >>> round(float(l1(jnp.array([1.0, 0.0]), jnp.array([0.5, 0.5]))), 3)
    1.0
    """
    return fold(jnp.add, lambda p, q: jnp.abs(p - q), p, q)


@distance.having(diameter=math.sqrt(2))
def l2(p: Chances, q: Chances) -> Number:
    """The Euclidean distance √Σ(p - q)², from 0 to √2.

    >>> round(float(l2(jnp.array([1.0, 0.0]), jnp.array([0.5, 0.5]))), 3)
    0.707
    """
    return _root(squared_distance(p, q))


@distance.having(diameter=1)
def hellinger(p: Chances, q: Chances) -> Number:
    """Hellinger's distance √(½ Σ(√p - √q)²), from 0 to 1.

    >>> round(float(hellinger(jnp.array([1.0, 0.0]), jnp.array([0.5, 0.5]))), 3)
    0.541
    """
    return _root(squared_distance(*fence((_root(p), _root(q)))) / 2)


@distance.having(diameter=1)
def jensen_shannon(p: Chances, q: Chances) -> Number:
    """The square root of the Jensen-Shannon divergence in bits, from 0 to 1.

    >>> round(float(jensen_shannon(jnp.array([1.0, 0.0]), jnp.array([0.5, 0.5]))), 3)
    0.558
    """

    def term(p: Array, q: Array, p_log_p: Array, q_log_q: Array) -> Array:
        # Equal chances must give exactly 0: the root would magnify what rounding leaves.
        return jnp.where(p == q, 0, (p_log_p + q_log_q) / 2 - _x_log_x((p + q) / 2))

    own = fence((_x_log_x(p), _x_log_x(q)))
    return _root(fold(jnp.add, term, p, q, *own, at_once=1) / math.log(2))


def squared_distance(p: Array, q: Array) -> Array:
    """Σ(p - q)²."""
    return fold(jnp.add, lambda p, q: jnp.square(p - q), p, q)


def _root(x: Array) -> Array:
    """The square root, with a finite gradient at zero."""
    return jnp.where(x > 0, jnp.sqrt(jnp.where(x > 0, x, 1)), 0)


def _x_log_x(x: Array) -> Array:
    return x * jnp.log(jnp.where(x > 0, x, 1))
