"""The rules, on arrays that have the hypotheses last, and how they are run."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from geopool import rules
from geopool.devices import find_devices, running_on
from geopool.pooling.arrays import is_traced
from geopool.rules.logspace import each, log, normalise, weighted_product
from geopool.runtime import jit


def compute(kernel: Callable[..., Any], *arguments: Any, static: int = 0) -> Any:
    """A kernel's result in NumPy, from float64 on the CPU, unless JAX is tracing the caller."""
    if is_traced(arguments):
        return kernel(*arguments)
    # Known values are worked out at once, even inside a function that is being traced.
    with jax.core.eval_context(), running_on(find_devices("cpu")[0]):
        return jax.tree.map(np.array, jit(kernel, "cpu", static)(*arguments))


def normalised(log_mass: Array) -> Array:
    """Log probabilities along the leading axis. An empty mass stays empty, and a NaN stays NaN."""
    credence, empty = normalise(log_mass)
    broken = (jnp.isnan(log_mass) | (log_mass == jnp.inf)).any(axis=0)
    return jnp.where(each(broken), jnp.nan, jnp.where(each(empty), -jnp.inf, credence.log_p))


def pooled_logs(rule: rules.Rule, log_p: Array, weights: Array, parameters: dict) -> Array:
    """The pool of log masses [source, ..., hypothesis], under weights [source, ...]."""
    sources = {"log_p": jnp.moveaxis(log_p, -1, 1), "weights": jnp.asarray(weights)}
    log_mass = rule.function(**sources, **parameters)
    return _last(jnp.exp(normalised(log_mass)))


def pooled(rule: rules.Rule, p: Array, weights: Array, parameters: dict) -> Array:
    """`pooled_logs` for probabilities."""
    return pooled_logs(rule, log(p), weights, parameters)


def updated(p: Array, likelihood: Array) -> Array:
    """Bayes' rule. Where the evidence has no chance, every probability is 0."""
    return _last(jnp.exp(rules.bayes(log(_first(p)), log(_first(likelihood)))))


def observed(p: Array, chances: Array, counts: Array) -> Array:
    """Bayes' rule on counts of independent outcomes, whose likelihood may underflow."""
    log_likelihood = weighted_product(log(chances.T), counts)
    spread = jnp.expand_dims(log_likelihood, range(1, p.ndim))
    return _last(jnp.exp(rules.bayes(log(_first(p)), spread)))


def scored(rule: rules.Rule, p: Array, truth: Array) -> Array:
    """A score of each distribution."""
    return rule.apply({"p": _first(p), "log_p": log(_first(p)), "truth": _first(truth) > 0})


def _first(values: Array) -> Array:
    return jnp.moveaxis(values, -1, 0)


def _last(values: Array) -> Array:
    return jnp.moveaxis(values, 0, -1)
