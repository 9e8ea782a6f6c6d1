"""Checks of the values and events that a caller gave. Values that JAX is tracing pass unseen."""

from collections.abc import Callable, Hashable
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr

from geopool.errors import InputError, unknown
from geopool.odds import SUM_TOLERANCE
from geopool.pooling.arrays import bare, is_traced, labelled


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


def states(p: Any, dim: Hashable | None) -> xr.DataArray | None:
    """The labels of the states of a distribution, if it has any."""
    p = labelled(p)
    if not isinstance(p, xr.DataArray) or not p.ndim:
        return None
    dim = p.dims[-1] if dim is None else dim
    return p[dim] if dim in p.indexes else None


def positions(labels: xr.DataArray, chosen: Any) -> np.ndarray:
    """The position of the state that each of the chosen labels names."""
    places = {label: place for place, label in enumerate(labels.values.tolist())}
    try:
        return np.vectorize(places.__getitem__, [int])(np.asarray(chosen, object))
    except KeyError as error:
        raise unknown("label", error.args[0], map(str, labels.values[:20])) from None


def marks(p: Any, event: Any, dim: Hashable | None) -> Any:
    """An event as True or False for each state of `p`."""
    if is_traced(event):
        return event
    event = list(event) if isinstance(event, set | frozenset) else labelled(event)
    if np.asarray(event).dtype == bool:
        return event
    labels = states(p, dim)
    if labels is None:
        raise InputError("an event must be True or False for each state, unless p has labels")
    return labels.copy(data=np.isin(range(len(labels)), positions(labels, event)))
