"""Pools of ordinary probabilities (Pettigrew and Weisberg, sections 1, 3 and 5)."""

from collections.abc import Hashable
from typing import Any

from geopool import rules
from geopool.pooling import checks, kernels
from geopool.pooling.arrays import line_up, stack, yes_no
from geopool.pooling.conjugate import Dirichlet, pool_conjugates
from geopool.pooling.sources import find_pool, no_overlap, read_parameters, separate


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
