"""Events, as callers name them."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from geopool.errors import InputError, unknown
from geopool.pooling.arrays import is_traced, labelled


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
