"""An update, a pool, a distance and a score of one's own. Each sees one credence at a time."""

import jax.numpy as jnp


def forgetful(log_p, log_likelihood, memory=0.9):
    """Bayes' rule, after flattening the old credence."""
    return memory * log_p + log_likelihood


def most_hopeful(log_p, weights):
    """For each hypothesis, the highest credence that any neighbour gives it."""
    return jnp.where(weights[:, None] > 0, log_p, -jnp.inf).max(axis=0)


def widest(p, q):
    """The largest difference over any one hypothesis."""
    return jnp.abs(p - q).max()


def spherical(p, truth):
    """The spherical score, as a loss."""
    return 1 - jnp.sum(p, where=truth) / jnp.linalg.norm(p)
