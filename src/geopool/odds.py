"""Odds and bets, from sections 3 and 4 of DeDeo's *Bayesian Reasoning for Intelligent People*.

Each function takes numbers or arrays, and broadcasts them.
"""

import numpy as np
from numpy.typing import ArrayLike

from geopool.errors import InputError
from geopool.keys import Number

SUM_TOLERANCE = 2e-3
"""How far from 1 a distribution may sum, so that three decimal places are enough."""

_CHANCE = Number(0, 1)
_AMOUNT = Number(0)


def log_posterior_odds(
    prior: ArrayLike, if_true: ArrayLike, if_false: ArrayLike, times: ArrayLike = 1
) -> np.ndarray:
    """The natural logarithm of `posterior_odds`, which neither overflows nor underflows.

    >>> print(log_posterior_odds(0.5, 0.9, 0.1, times=1000).round(1))
    2197.2
    """
    prior, times = _checked("prior", prior, _CHANCE), _checked("times", times, _AMOUNT)
    if_true = _checked("if_true", if_true, _AMOUNT)
    if_false = _checked("if_false", if_false, _AMOUNT)
    with np.errstate(divide="ignore", invalid="ignore"):
        evidence = np.where(times > 0, times * (np.log(if_true) - np.log(if_false)), 0)
        return np.log(prior) - np.log1p(-prior) + evidence


def posterior_odds(
    prior: ArrayLike, if_true: ArrayLike, if_false: ArrayLike, times: ArrayLike = 1
) -> np.ndarray:
    """The odds on a claim of probability `prior`, after seeing some evidence so many `times`.

    The evidence has likelihood `if_true` if the claim is true, and `if_false` if it is not.
    Evidence that is impossible either way gives NaN.

    >>> print(posterior_odds(0.2, if_true=0.9, if_false=0.1).round(2))
    2.25
    """
    with np.errstate(over="ignore"):
        return np.exp(log_posterior_odds(prior, if_true, if_false, times))


def expected_value(chance: ArrayLike, win: ArrayLike, lose: ArrayLike) -> np.ndarray:
    """The mean gain of a bet that pays `win` with this `chance`, and otherwise costs `lose`.

    >>> print(expected_value(0.99, win=1, lose=90).round(2))
    0.09
    """
    chance = _checked("chance", chance, _CHANCE)
    return chance * _checked("win", win, _AMOUNT) - (1 - chance) * _checked("lose", lose, _AMOUNT)


def break_even(win: ArrayLike, lose: ArrayLike) -> np.ndarray:
    """The chance at which that bet is fair.

    >>> print(break_even(win=1, lose=99))
    0.99
    """
    lose = _checked("lose", lose, _AMOUNT)
    return lose / _checked(
        "win + lose", _checked("win", win, _AMOUNT) + lose, Number(0, above=True)
    )


def _checked(name: str, given: ArrayLike, allowed: Number) -> np.ndarray:
    values = np.asarray(given, float)
    for value in values[~allowed.allows(values)][:1]:
        raise InputError(f"{name} must be {allowed}, not {value:g}")
    return values
