"""Pools of ordinary probabilities (Pettigrew and Weisberg, sections 1, 3 and 5)."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from geopool import rules
from geopool.errors import InputError, unknown
from geopool.pooling import checks, kernels
from geopool.pooling.arrays import labelled, line_up, match, stack, yes_no
from geopool.pooling.checks import amounts, require
from geopool.pooling.conjugate import Dirichlet, pool_conjugates
from geopool.rules import Rule, rule
from geopool.rules.custom import checked, find_rule


def pool(
    rule: Any,
    *sources: Any,
    weights: Any = None,
    source: Hashable | None = None,
    dim: Hashable | None = None,
    **parameters: Any,
) -> Any:
    """Pool sources by a rule: the name of a built-in one, or a function as a sweep takes it.

    Like `max`, it takes the sources one by one or all in one argument. Each is a distribution
    along its last axis, or the probability of one event, or a `Beta` or `Dirichlet`. In a
    DataArray, `source` names the dimension of the sources and `dim` that of the hypotheses.
    A source of weight 0 has no say.

    >>> pool("linear", [0.5, 0.5], [0.1, 0.9], weights=[3, 1]).round(3).tolist()
    [0.4, 0.6]
    """
    rule = find_pool(rule)
    parameters = read_parameters(rule, parameters)
    each, weights = separate(sources, weights, source)
    if any(isinstance(one, Dirichlet) for one in each):
        return pool_conjugates(rule, each, weights, parameters)
    arrays, form = line_up(each, dim)
    p = stack(arrays)
    is_event = p.ndim == 1
    if is_event:
        p = yes_no(checks.probabilities("sources", p))
    p = checks.distributions("sources", p)
    weights = weights.reshape(-1, *[1] * (p.ndim - 2))
    result = kernels.compute(kernels.pooled, rule, p, weights, parameters, static=1)
    result = checks.possible(result, no_overlap(rule.name))
    return form.dress(result[..., 1] if is_event else result)


def linear(*sources: Any, **options: Any) -> Any:
    """The weighted arithmetic mean, Σ w·P / Σ w. The options are those of `pool`.

    >>> linear([0.5, 0.5], [0.1, 0.9]).round(3).tolist()
    [0.3, 0.7]
    """
    return pool(rules.linear, *sources, **options)


def geometric(*sources: Any, **options: Any) -> Any:
    """The weighted geometric mean, ∝ (Π P^w)^(1/Σw). The options are those of `pool`.

    >>> print(geometric(0.5, 0.9).round(3))
    0.75
    """
    return pool(rules.geometric, *sources, **options)


def harmonic(*sources: Any, **options: Any) -> Any:
    """The weighted harmonic mean, ∝ 1/Σ(w/P). The options are those of `pool`.

    >>> harmonic([0.5, 0.5], [0.1, 0.9]).round(3).tolist()
    [0.206, 0.794]
    """
    return pool(rules.harmonic, *sources, **options)


def multiplicative(*sources: Any, alpha: Any = 1.0, **options: Any) -> Any:
    """The product, ∝ (Π P^w)^alpha, in which a weight of 2 is two sources. The default is upco.

    >>> multiplicative([0.25, 0.75], [0.25, 0.75]).round(3).tolist()
    [0.1, 0.9]
    """
    return pool(rules.multiplicative, *sources, alpha=alpha, **options)


def delta(p: Any, q: Any, *, dim: Hashable | None = None) -> Any:
    """The Δ rule: `p`, conditioned on whatever `q` leaves possible.

    >>> delta([0.2, 0.2, 0.6], [0.0, 0.9, 0.1]).round(3).tolist()
    [0.0, 0.25, 0.75]
    """
    (p, q), form = line_up([p, q], dim)
    support = checks.distributions("q", q) > 0
    result = kernels.compute(kernels.updated, checks.distributions("p", p), support * 1.0)
    return form.dress(checks.possible(result, no_overlap("Δ")))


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
