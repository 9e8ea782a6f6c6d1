"""Averaging over the error that all states share, z ~ N(0, 1).

Given z, a state is won with chance Φ(lead + slope·z). As the correlation nears 1 those chances
become steps, which no fixed set of nodes can follow. So the line is cut into Gauss–Legendre panels
that are narrow only where some chance is changing.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

NODES = 16
"""The nodes of a panel."""

_REACH = 12
"""The standard deviations beyond which a normal tail, at 2e-33, is ignored."""

_PANEL = 5
"""A panel's width, in standard deviations of the narrowest feature that it may hold."""


def integrate(lead: Array, slope: Array, summed: Callable[[Array, Array], Any]) -> Any:
    """Add up `summed(leads, weights)` over the panels, where `leads` is by node and state.

    The weights are in proportion to the density of z, and are not normalised.
    """
    points, distances = _ruler(lead, slope)
    panels = jnp.ceil(distances[-1] / _PANEL).astype(int)
    nodes, weights = np.polynomial.legendre.leggauss(NODES)

    def panel(index: Array) -> Any:
        low, high = jnp.interp((index + jnp.arange(2)) * distances[-1] / panels, distances, points)
        z = low + (high - low) * (nodes + 1) / 2
        leads = lead[None] + slope[None] * z[:, None]
        return summed(leads, (high - low) * weights * jnp.exp(-(z**2) / 2))

    return add_up(panel, panels)


def at_zero(lead: Array, _slope: Array, summed: Callable[[Array, Array], Any]) -> Any:
    """`integrate` for independent states, where every slope is 0."""
    return summed(lead[None], jnp.ones(1, lead.dtype))


def add_up(term: Callable[[Array], Any], count: Array | int) -> Any:
    """The sum of `term(index)` for each index below `count`, one term at a time."""
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(term, 0))
    return lax.fori_loop(
        0, count, lambda at, so_far: jax.tree.map(jnp.add, so_far, term(at)), zeros
    )


def _ruler(lead: Array, slope: Array) -> tuple[Array, Array]:
    """Points along z, and the distance to each in widths of the narrowest possible feature.

    The logarithm of a result's density curves by at most 1 + Σ slope², over the states in doubt.
    """
    ends = jnp.array([-_REACH, _REACH], lead.dtype)
    doubt = (ends[:, None] - lead[None]) / jnp.where(slope > 0, slope, 1)[None]
    points = jnp.sort(jnp.concatenate([ends, jnp.clip(doubt.ravel(), *ends)]))
    middles = (points[1:] + points[:-1])[:, None] / 2
    in_doubt = (doubt[:1] < middles) & (middles < doubt[1:])
    density = jnp.sqrt(1 + jnp.sum(in_doubt * slope[None] ** 2, axis=1))
    return points, jnp.cumulative_sum(jnp.diff(points) * density, include_initial=True)
