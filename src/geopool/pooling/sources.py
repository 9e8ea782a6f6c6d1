"""The arguments that every pool takes: a rule, its parameters, sources and their weights."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from geopool.errors import InputError, unknown
from geopool.pooling.arrays import labelled, match
from geopool.pooling.checks import amounts, require
from geopool.rules import Rule, rule
from geopool.rules.custom import checked, find_rule


def no_overlap(name: str) -> str:
    """The problem of a pool that is empty, as `checks.possible` takes it."""
    return (
        "the sources have no overlapping support{where}: between them they rule out every "
        f"hypothesis, so their {name} pool is undefined"
    )


def find_pool(given: Any) -> Rule:
    """A built-in pool or a user's own, which must read weights."""
    pool = find_rule(rule.pool, given)
    if not {"log_p", "weights"} <= pool.arguments.keys():
        raise InputError(f"the pool {pool.name!r} must take the arguments log_p and weights")
    checked(pool, 2, np.float32)
    return pool


def read_parameters(pool: Rule, given: Mapping[str, Any]) -> dict[str, Any]:
    """The numbers for a pool's parameters."""
    for name, value in given.items():
        if name not in pool.parameters:
            raise unknown(f"argument of the {pool.name} pool", name, [*pool.parameters, "weights"])
        if name == "alpha" and amounts(name, value).ndim:
            raise InputError(f"alpha takes one value, not {value}")
    return dict(given)


def separate(
    given: Sequence[Any], weights: Any, source: Hashable | None = None
) -> tuple[list[Any], Any]:
    """The sources, which came one by one or all in one argument, and a weight for each."""
    together = given[0] if len(given) == 1 else given
    weights = labelled(weights)
    names = None
    if isinstance(together, Mapping):
        names = xr.DataArray(range(len(together)), {"source": list(together)})
        together = list(together.values())
    elif isinstance(together := labelled(together), xr.DataArray) and together.ndim:
        if source is None:
            source = "source" if "source" in together.dims else together.dims[0]
        if source not in together.dims:
            raise unknown("dimension", source, map(str, together.dims))
        names = together[source]
        together = [together.isel({source: at}, drop=True) for at in range(len(names))]
    try:
        sources = list(together)
    except TypeError:
        sources = [together]
    if not sources:
        raise InputError("a pool needs at least one source")
    if isinstance(weights, xr.DataArray) and weights.ndim == 1 and weights.indexes:
        if names is None:
            raise InputError("the weights have names, and the sources have none: give a list")
        labels = {names.dims[0]: weights[weights.dims[0]].values}
        weights = match(names, xr.DataArray(weights.data, labels))[1]
    return sources, _read_weights(weights, len(sources))


def _read_weights(given: Any, count: int) -> Any:
    weights = amounts("weights", [1.0] * count if given is None else given)
    if weights.shape != (count,):
        raise InputError(
            f"{count} sources need a list of {count} weights, not shape {weights.shape}"
        )
    require(weights.sum(), lambda total: total > 0, "at least one weight must be above 0")
    return weights
