"""Figures 1 to 4 of Pettigrew and Weisberg's *Geometric Pooling: A User's Guide*.

You and your fellow each flip a coin. `yours` and `theirs` are the counts of heads and tails, and
`prior` is the a and b of a Beta prior, which your fellow shares unless `their_prior` is given.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from geopool import pooling
from geopool.drawing import COLOURS, WIDTH, Figure, style
from geopool.errors import InputError
from geopool.keys import Key, Number, list_of
from geopool.pooling import Beta

BLUE, RED, GREEN, _, YELLOW = COLOURS[:5]

MOST = 1_000_000
"""The largest count, and the largest parameter of a Beta."""

BETAS = ((1, 1), (0.5, 0.5), (2, 2), (10, 10), (2, 5), (5, 1))

_COUNT, _PARAMETER = Number(0, MOST), Number(0, MOST, above=True)

Curve = tuple[str, Callable[[np.ndarray], np.ndarray]]


def figure1(
    yours: Any = (70, 30), theirs: Any = (30, 70), prior: Any = (1, 1), their_prior: Any = None
) -> Figure:
    """Pool the probabilities of heads linearly, then Jeffrey-condition your posterior on that."""
    you, fellow, ideal = _posteriors(yours, theirs, prior, their_prior)
    heads = pooling.linear(you.mean, fellow.mean)

    def jeffrey(bias: np.ndarray) -> np.ndarray:
        after_heads, after_tails = you.observe([1, 0]), you.observe([0, 1])
        return heads * after_heads.pdf(bias) + (1 - heads) * after_tails.pdf(bias)

    return _comparison(you, fellow, ideal, ("Linear pool of heads, then Jeffrey", jeffrey))


def figure2(
    yours: Any = (70, 30), theirs: Any = (30, 70), prior: Any = (1, 1), their_prior: Any = None
) -> Figure:
    """Pool the posteriors over the bias linearly."""
    you, fellow, ideal = _posteriors(yours, theirs, prior, their_prior)

    def linear(bias: np.ndarray) -> np.ndarray:
        # A Beta that is infinite at an end has mass off the grid, which the pool must not gain.
        kept = [np.trapezoid(one.pdf(bias), bias) for one in (you, fellow)]
        return np.mean(kept) * pooling.pool_densities(
            "linear", you, fellow, grid=bias, weights=kept
        )

    return _comparison(you, fellow, ideal, ("Linear pool", linear))


def figure3(
    yours: Any = (70, 30),
    theirs: Any = (30, 70),
    prior: Any = (1, 1),
    their_prior: Any = None,
    alpha: Any = 0.5,
) -> Figure:
    """Pool the posteriors over the bias geometrically, or multiplicatively with another alpha."""
    you, fellow, ideal = _posteriors(yours, theirs, prior, their_prior)
    alpha = Key("alpha", 0.5, Number(0, 1000), "").read(alpha)
    pooled = pooling.multiplicative(you, fellow, alpha=alpha)
    name = "Geometric pool" if alpha == 0.5 else f"Multiplicative pool, α = {alpha:g}"
    return _comparison(you, fellow, ideal, (f"{name}: {pooled}", pooled.pdf), pooled)


def figure4(betas: Any = BETAS) -> Figure:
    """Some Beta densities, each given as [a, b]."""
    several = isinstance(betas, list | tuple) and betas and np.ndim(betas[0])
    chosen = [Beta(*_pair("betas", one, _PARAMETER)) for one in (betas if several else [betas])]
    if len(chosen) > len(COLOURS):
        raise InputError(f"betas lists {len(chosen)} densities, and {len(COLOURS)} can be drawn")
    return _densities([(str(beta), beta.pdf) for beta in chosen], COLOURS, chosen)


FIGURES: dict[str, Callable[..., Figure]] = {
    figure.__name__: figure for figure in (figure1, figure2, figure3, figure4)
}


def _pair(name: str, given: Any, number: Number) -> tuple[float, ...]:
    if np.ndim(np.asarray(given, object)) != 1 or len(given) != 2:
        raise InputError(f"{name} takes two numbers in brackets, such as [7,3], not {given}")
    return Key(name, None, list_of(number), "").read(list(given))


def _posteriors(yours: Any, theirs: Any, prior: Any, their_prior: Any) -> tuple[Beta, Beta, Beta]:
    """Yours, your fellow's, and your prior's given all the flips."""
    own = Beta(*_pair("prior", prior, _PARAMETER))
    other = own if their_prior is None else Beta(*_pair("their_prior", their_prior, _PARAMETER))
    you, theirs = own.observe(_pair("yours", yours, _COUNT)), _pair("theirs", theirs, _COUNT)
    return you, other.observe(theirs), you.observe(theirs)


def _comparison(you: Beta, fellow: Beta, ideal: Beta, pooled: Curve, *more: Beta) -> Figure:
    names = {"You": you, "Your fellow": fellow, "All the evidence": ideal}
    curves = [(f"{name}: {beta}", beta.pdf) for name, beta in names.items()]
    return _densities([*curves, pooled], (BLUE, YELLOW, RED, GREEN), [*names.values(), *more], 3)


def _densities(
    curves: list[Curve], colours: tuple[str, ...], betas: list[Beta], dashed: int | None = None
) -> Figure:
    """Curves over the bias, on a grid that is fine wherever one of these Betas is sharp."""
    even = np.linspace(0, 1, 1001)[1:-1]
    bulks = [stats.beta.interval(1 - 1e-6, *beta.parameters) for beta in betas]
    bias = np.unique(np.concatenate([even, *(np.linspace(low, high, 301) for low, high in bulks)]))
    bias = bias[(bias > 1e-9) & (bias < 1 - 1e-9)]
    # A density that is infinite at an end leaves the picture there.
    peaks = [beta.pdf(bias if min(beta.parameters) >= 1 else even[9:-9]).max() for beta in betas]
    with style():
        figure = Figure(figsize=(WIDTH * 0.8, 3.6), layout="constrained")
        axes = figure.subplots()
        for place, ((label, density), colour) in enumerate(zip(curves, colours, strict=False)):
            dashes = "--" if place == dashed else "-"
            axes.plot(bias, density(bias), color=colour, label=label, linestyle=dashes)
        axes.set(xlim=(0, 1), ylim=(0, 1.05 * max(peaks) or 1), xlabel="Bias", ylabel="Density")
        figure.legend(loc="outside lower center", ncols=2 if dashed else 3)
    return figure
