"""Proper scores of a credence, given a mark on the true hypothesis. Lower is better."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from geopool.platforms import total
from geopool.rules.distances import squared_distance
from geopool.rules.rule import score

Chances = Float[Array, "hypothesis *#batch"]
Marks = Bool[Array, "hypothesis *#batch"]
Number = Float[Array, "*batch"]


@score
def brier(p: Chances, truth: Marks) -> Number:
    """Brier's score, summed over all hypotheses: Σ(p - [true])², from 0 to 2.

    >>> float(brier(jnp.array([0.25, 0.75]), jnp.array([False, True])))
    0.125
    """
    return squared_distance(p, truth.astype(p.dtype))


@score
def log_score(log_p: Chances, truth: Marks) -> Number:
    """The logarithmic score: -ln p of the truth, which is infinite if the truth is ruled out.

    >>> round(float(log_score(logs(0.5, 0.5), jnp.array([False, True]))), 3)
    0.693
    """
    return total(jnp.where(truth, -log_p, 0))


@score
def rps(p: Chances, truth: Marks) -> Number:
    """The ranked probability score of ordered hypotheses, from 0 to 1.

    It is the squared distance between the cumulative credence and the cumulative truth, divided
    by one less than the number of hypotheses.

    >>> float(rps(jnp.array([0.5, 0.5, 0.0]), jnp.array([False, False, True])))
    0.625
    """
    excess = jnp.cumsum(p - truth.astype(p.dtype), axis=0)
    return total(jnp.square(excess[:-1])) / (len(p) - 1)
