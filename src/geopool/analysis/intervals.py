"""How uncertain a difference between two cells' means is."""

from typing import NamedTuple

import numpy as np

from geopool.keys import Key, Number

LEVEL = Key("level", 0.95, Number(0.5, 0.999999), "the confidence level", "setting")

POWER = 0.8
"""The chance that the runs said to be needed would settle a difference."""


class Spread(NamedTuple):
    """The sampling distribution of differences of means."""

    sem: np.ndarray
    freedom: np.ndarray
    """The degrees of freedom of `sem`."""
    skew: np.ndarray
    """The skewness of the mean: that of one run, over the root of the runs."""


def paired(differences: np.ndarray) -> Spread:
    """The spread of the mean of differences between the same runs, which lie on the last axis."""
    runs = differences.shape[-1]
    with np.errstate(all="ignore"):
        centred = differences - differences.mean(axis=-1, keepdims=True)
        squares = centred * centred
        variance = squares.sum(axis=-1) / (runs - 1)
        skew = np.nan_to_num((squares * centred).mean(axis=-1) / variance**1.5, posinf=0, neginf=0)
    return Spread(np.sqrt(variance / runs), np.array(runs - 1), skew / runs**0.5)


def unpaired(first: np.ndarray, second: np.ndarray, runs: int) -> Spread:
    """Welch's spread, from the standard errors of two means."""
    with np.errstate(all="ignore"):
        variance = first**2 + second**2
        freedom = (runs - 1) * np.fmax(variance**2 / (first**4 + second**4), 1)
    return Spread(np.sqrt(variance), freedom, np.array(0.0))


def margin(spread: Spread, tail: float) -> np.ndarray:
    """The error that an estimate exceeds, in one given direction, with the chance `tail`.

    Scores have long tails, for which Student's t is too sure. So it is widened by the first term
    of its Cornish-Fisher expansion, and on both sides, since a sample can miss the long one.
    """
    t = _student(spread.freedom, tail)
    return (t + np.abs(spread.skew) * (2 * t**2 + 1) / 6) * spread.sem


def runs_needed(difference: np.ndarray, spread: Spread, runs: int, tail: float) -> np.ndarray:
    """The runs at which an interval would probably exclude 0, if the estimates are the truth."""
    sure, likely = _student(np.inf, tail), _student(np.inf, 1 - POWER)
    with np.errstate(all="ignore"):
        normal = runs * ((sure + likely) * spread.sem / difference) ** 2
    # Guenther's term pays for estimating the variance.
    return np.where(difference == 0, np.inf, np.maximum(np.ceil(normal + sure**2 / 2), 2))


def _student(freedom: np.ndarray | float, tail: float) -> np.ndarray:
    from scipy.special import stdtrit  # noqa: PLC0415 (a model with no chance never needs it)

    freedom = np.minimum(freedom, 1e12)
    if freedom.size <= 256:
        return -stdtrit(freedom, tail)
    # The quantile is slow, and convex, so that a table of it errs on the safe side.
    table = np.linspace(freedom.min(), freedom.max(), 256)
    return np.interp(freedom, table, -stdtrit(table, tail))
