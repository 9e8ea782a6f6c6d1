"""Pools: how several weighted credences become one (Pettigrew and Weisberg, sections 1 to 3).

A source of weight 0 has no say, even where it gives a hypothesis no chance.
In the examples, `logs` makes log probabilities and `show` turns them back.
"""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from geopool.platforms import total
from geopool.rules.logspace import Numbers, finite, is_zero, power, weighted_product, weighted_total
from geopool.rules.rule import pool

Sources = Float[Array, "source hypothesis *#batch"]
Weights = Float[Array, "source *#batch"]
Logs = Float[Array, "hypothesis *#batch"]


@pool
def geometric(log_p: Sources, weights: Weights) -> Logs:
    """The weighted geometric mean: ∝ (Π P^w)^(1/Σw).

    >>> show(geometric(logs([0.5, 0.5], [0.1, 0.9]), jnp.ones(2)))
    [0.25, 0.75]
    """
    size = total(weights)
    return multiplicative.function(log_p, weights, 1 / jnp.where(size > 0, size, 1))


@pool
def linear(log_p: Sources, weights: Weights) -> Logs:
    """The weighted arithmetic mean: ∝ Σ w·P.

    >>> show(linear(logs([0.5, 0.5], [0.1, 0.9]), jnp.ones(2)))
    [0.3, 0.7]
    """
    return weighted_total(log_p, weights)


@pool
def harmonic(log_p: Sources, weights: Weights) -> Logs:
    """The weighted harmonic mean: ∝ 1/Σ(w/P), and 0 where any P is 0.

    >>> show(harmonic(logs([0.5, 0.5], [0.1, 0.9]), jnp.ones(2)))
    [0.206, 0.794]
    """
    vast = float(jnp.finfo(log_p.dtype).max) ** 0.75
    inverse = weighted_total(jnp.where(is_zero(log_p), vast, -log_p), weights)
    return jnp.where(inverse > vast / 2, -jnp.inf, -finite(inverse))


@pool.having(compounds=True)
def multiplicative(log_p: Sources, weights: Weights, alpha: Numbers = 1.0) -> Logs:
    """The product: ∝ (Π P^w)^alpha. A weight of 2 is two sources, and alpha = 1 is upco.

    >>> show(multiplicative(logs([0.25, 0.75], [0.25, 0.75]), jnp.ones(2)))
    [0.1, 0.9]
    """
    return power(weighted_product(log_p, weights), alpha)
