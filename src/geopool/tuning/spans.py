"""Where a parameter is searched, and the positions that stand for its values.

Positions count the gaps between evenly spaced starts, so one step size suits every parameter.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geopool.keys import tidy

ZERO = -1.0
"""The position of the value 0, which a logarithmic span cannot reach by any step."""

LEAST = 1e-5
"""Where the logarithms begin when the lower bound is 0."""


@dataclass(frozen=True)
class Span:
    """One parameter's bounds, and how many starts are spread between them."""

    name: str
    low: float
    high: float
    log: bool
    starts: int
    tolerance: float = 0.005
    """The shortest step, as a difference of logarithms or as a share of the span."""

    @property
    def last(self) -> int:
        """The position of the upper bound."""
        return self.starts - 1

    @property
    def spacing(self) -> float:
        """One position, as a difference of logarithms or as a share of the span."""
        return (math.log(self.high / self.first) if self.log else 1) / self.last

    @property
    def first(self) -> float:
        """The value at position 0."""
        return min(LEAST, self.high / 100) if self._has_zero else self.low

    @property
    def grid(self) -> np.ndarray:
        """The positions of the starts."""
        return np.arange(ZERO if self._has_zero else 0.0, self.starts)

    def value(self, position: np.ndarray) -> np.ndarray:
        """The values at some positions, in as few digits as tell the shortest steps apart.

        The loss may jump, so the value that is printed must be the very one that was tried.

        >>> span = Span("c", 0, 1, log=True, starts=6)
        >>> span.value(span.grid).tolist()
        [0.0, 1e-05, 0.0001, 0.001, 0.01, 0.1, 1.0]
        """
        finest = min(self.tolerance, self.spacing / 2) / 16
        if self.log:
            values = 10 ** np.interp(position, [0, self.last], np.log10([self.first, self.high]))
            unit = 10 ** np.floor(np.log10(finest * values))
        else:
            values = np.interp(position, [0, self.last], [self.low, self.high])
            unit = 10 ** np.floor(np.log10(finest * (self.high - self.low)))
        values = np.clip(np.round(values / unit) * unit, self.low, self.high)
        ends = [position == ZERO, position == 0, position == self.last]
        return np.select(ends, [0.0, self.first, self.high], tidy(values))

    def on_bound(self, position: float) -> bool:
        """Whether a better value might lie beyond this one. None lies below a logarithm's 0."""
        return bool(position == self.last or (position == 0 and not self._has_zero))

    def rate(self, position: np.ndarray) -> np.ndarray:
        """The derivative of `value`."""
        length = self.value(position) if self.log else np.full_like(position, self.high - self.low)
        return self.spacing * length

    @property
    def _has_zero(self) -> bool:
        return self.log and self.low == 0


def all_starts(spans: Sequence[Span]) -> np.ndarray:
    """Every combination of the parameters' starts, by [start, parameter]."""
    return np.array(list(itertools.product(*(span.grid for span in spans))))


def moved(spans: Sequence[Span], position: np.ndarray, step: np.ndarray) -> np.ndarray:
    """A position after one or more steps, kept within bounds. A parameter at 0 stays there."""
    inside = np.clip(position + step, 0, [span.last for span in spans])
    return np.where(position == ZERO, ZERO, inside)
