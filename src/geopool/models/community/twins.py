"""Runs that need no simulation, because a run with a wider epsilon had the same history.

If no two agents of a run were ever farther apart than d, then everyone heard everyone in it under
any epsilon from d up. So the widest epsilon goes first, and narrower ones copy what they can.
"""

from collections.abc import Callable, Mapping

import jax
import numpy as np

from geopool.models.community.measures import FARTHEST
from geopool.models.community.schedule import Results

WORTH_COPYING = 8
"""The values of epsilon from which copying repays working out the evidence twice."""


def play_once(
    play: Callable[[np.ndarray], Results], numbers: Mapping[str, np.ndarray], live: np.ndarray
) -> Results:
    """The results of `play(live)`, for keys' numbers by cell."""
    epsilon = numbers["epsilon"]
    widest = _widest(numbers)
    leads = np.zeros_like(live)
    np.logical_or.at(leads, widest, live & (epsilon > 0)[:, None])
    first = play(leads)

    farthest = first.totals[FARTHEST.name][widest, :, 0]
    narrow = ~((farthest <= epsilon[:, None]) & (epsilon > 0)[:, None])
    own = live & ~leads & narrow

    def choose(led: np.ndarray, played: np.ndarray) -> np.ndarray:
        return np.where(own.reshape(own.shape + (1,) * (led.ndim - 2)), played, led[widest])

    return jax.tree.map(choose, first, play(own))


def _widest(numbers: Mapping[str, np.ndarray]) -> np.ndarray:
    """For each cell, the cell with the largest epsilon among those that differ in nothing else."""
    others = np.stack([values for name, values in numbers.items() if name != "epsilon"])
    order = np.lexsort([numbers["epsilon"], *others])
    ends = np.flatnonzero(np.diff(others[:, order], append=np.nan).any(axis=0))
    return np.repeat(order[ends], np.diff(ends, prepend=-1))[np.argsort(order)]
