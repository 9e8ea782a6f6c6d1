"""A model of your own: `geopool sweep model=examples/own_model.py:learner bias=0.5..0.9:0.1`."""

import jax
import jax.numpy as jnp


def learner(key, bias=0.7, strength=1.0, flips=20):
    """Learn a coin's bias from a symmetric Beta prior."""
    heads = jax.random.bernoulli(key, bias, (flips,))
    estimates = (strength + jnp.cumsum(heads)) / (2 * strength + jnp.arange(1, flips + 1))
    return {"squared_error": (estimates[-1] - bias) ** 2, "estimate": estimates}
