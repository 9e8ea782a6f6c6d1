"""Checks of the values that a caller gave. Values that JAX is tracing pass unseen."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from geopool.errors import InputError
from geopool.odds import SUM_TOLERANCE
from geopool.pooling.arrays import bare, is_traced


def require(values: Any, holds: Callable[[np.ndarray], Any], problem: str) -> None:
    """Raise `problem` for the first value that fails, with its `{value}` and `{where}` it is."""
    if not is_traced(values):
        values = np.asarray(values)
        for index in np.argwhere(~holds(values))[:1]:
            where = f" at {index.tolist()}" if len(index) else ""
            raise InputError(problem.format(value=f"{values[tuple(index)]:g}", where=where))


def probabilities(name: str, values: Any) -> Any:
    """Bare values, once they are known to lie from 0 to 1."""
    problem = f"{name} has {{value}}{{where}}: a probability must be from 0 to 1"
    require(values, lambda p: (p >= 0) & (p <= 1 + 1e-6), problem)
    return values


def distributions(name: str, values: Any) -> Any:
    """Bare distributions, less any error that rounding left in their sums."""
    if values.ndim == 0:
        raise InputError(f"{name} must be a distribution: for one event, give yes_no(p)")
    sums = probabilities(name, values).sum(-1)
    problem = f"{name}{{where}} sums to {{value}}, not to 1"
    require(sums, lambda total: abs(total - 1) <= SUM_TOLERANCE, problem)
    return values / sums[..., None]


def amounts(name: str, given: Any) -> Any:
    """Bare numbers, once they are known to be finite and not negative."""
    values = bare(given)
    problem = f"{name} must be finite and at least 0, but has {{value}}{{where}}"
    require(values, lambda x: np.isfinite(x) & (x >= 0), problem)
    return values


def possible(p: Any, problem: str) -> Any:
    """The distributions that a rule gave, unless it left one of them empty. Traced, it is NaN."""
    if is_traced(p):
        return jnp.where(p.sum(-1, keepdims=True) > 0, p, jnp.nan)
    require(p.sum(-1), np.isfinite, "the rule gave NaN{where}")
    require(p.sum(-1), lambda total: total > 0, problem)
    return p
