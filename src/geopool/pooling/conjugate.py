"""Beta and Dirichlet densities, and their pools in closed form."""

__lazy_modules__ = ["scipy"]

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jax import Array
from scipy import stats

from geopool import rules
from geopool.errors import InputError
from geopool.pooling import checks, kernels
from geopool.pooling.arrays import bare


@dataclass(frozen=True, init=False, repr=False)
class Dirichlet:
    """The density ∝ Π t^(a - 1) over the chances t of a die's faces.

    >>> Dirichlet([1, 1, 1]).observe([2, 0, 5])
    Dirichlet([3, 1, 6])
    """

    parameters: tuple[float, ...]

    def __init__(self, parameters: Any) -> None:
        values = bare(parameters)
        name = type(self).__name__
        if values.ndim != 1 or len(values) < 2:
            raise InputError(f"a {name} needs one parameter for each of two or more outcomes")
        problem = f"the parameters of a {name} must be finite and above 0, not {{value}}"
        checks.require(values, lambda a: np.isfinite(a) & (a > 0), problem)
        object.__setattr__(self, "parameters", tuple(values.tolist()))

    def __repr__(self) -> str:
        return f"Dirichlet([{', '.join(f'{a:.10g}' for a in self.parameters)}])"

    @property
    def mean(self) -> Any:
        """The probability of each outcome on the next trial, by the Principal Principle."""
        return np.array(self.parameters) / sum(self.parameters)

    def observe(self, counts: Any) -> Self:
        """The posterior after each outcome has come up so many times. Counts may be fractions."""
        counts = checks.amounts("counts", counts)
        if counts.shape != (len(self.parameters),):
            raise InputError(f"{self} needs a list of {len(self.parameters)} counts")
        return self._with(counts + self.parameters)

    def _with(self, parameters: Any) -> Self:
        return type(self)(parameters)


class Beta(Dirichlet):
    """The density ∝ t^(a - 1)·(1 - t)^(b - 1) over a coin's bias t. Counts are [heads, tails].

    >>> Beta(1, 1).observe([70, 30])
    Beta(71, 31)
    """

    def __init__(self, a: float, b: float) -> None:
        super().__init__([a, b])

    def __repr__(self) -> str:
        return "Beta({:.10g}, {:.10g})".format(*self.parameters)

    @property
    def mean(self) -> float:
        """The probability of heads on the next flip, by the Principal Principle."""
        return float(super().mean[0])

    def logpdf(self, bias: Any) -> np.ndarray:
        """The logarithm of the density."""
        return stats.beta.logpdf(bias, *self.parameters)

    def pdf(self, bias: Any) -> np.ndarray:
        """The density."""
        return np.exp(self.logpdf(bias))

    def _with(self, parameters: Any) -> Self:
        return type(self)(*parameters)


def pool_conjugates(
    rule: rules.Rule, sources: Sequence[Any], weights: Any, parameters: dict[str, Any]
) -> Dirichlet:
    """The geometric or multiplicative pool of Betas, or of Dirichlets."""
    family = type(sources[0]).__name__
    if len({(type(x), len(getattr(x, "parameters", ()))) for x in sources}) > 1:
        raise InputError("the sources must be all Betas, or all Dirichlets of one length")
    if rule not in (rules.geometric, rules.multiplicative):
        raise InputError(
            f"the {rule.name} pool of {family}s is no {family}: use pool_densities, on a grid"
        )
    exponents = np.array([source.parameters for source in sources]) - 1
    pooled = 1 + kernels.compute(_pooled_exponents, rule, exponents, weights, parameters, static=1)
    # Rounding must not let a parameter of 0, such as 1 + 3·(2/3 - 1), pass for a positive one.
    if (improper := pooled < np.minimum(1e-12, (1 + exponents).min(0) / 2)).any():
        raise InputError(
            f"the {rule.name} pool is improper: it would have a parameter of "
            f"{pooled[improper][0].round(12):g}, so it has no finite integral. Lower alpha"
        )
    return sources[0]._with(pooled)


def _pooled_exponents(
    rule: rules.Rule, exponents: Array, weights: Array, parameters: dict
) -> Array:
    # These rules are linear in the log density, Σ (a - 1)·ln t, and so in its coefficients.
    return rule.function(exponents, weights, **parameters)
