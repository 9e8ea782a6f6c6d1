"""Finished work, and the summaries that pieces of it add up to."""

from typing import NamedTuple, Self

import numpy as np

from geopool.sweeps.grid import Box


class Piece(NamedTuple):
    """The outputs for a box, in the order of the layout's."""

    box: Box
    arrays: list[np.ndarray]
    """Each by the box's axes of numbers, then run, then its own axes.

    In a summarised sweep, each is instead `Moments.stacked`.
    """


class Moments(NamedTuple):
    """What is needed of some runs to find the mean and its standard error."""

    runs: int
    total: np.ndarray
    squares: np.ndarray
    """The sum of squared distances from the mean. Raw squares would cancel catastrophically."""

    @classmethod
    def of(cls, values: np.ndarray, axis: int) -> Self:
        """The moments of the runs along an axis."""
        # The last bits of a sum depend on how the array lies in memory.
        values, runs = np.ascontiguousarray(values, float), values.shape[axis]
        with np.errstate(all="ignore"):
            total = values.sum(axis)
            return cls(
                runs, total, np.square(values - np.expand_dims(total, axis) / runs).sum(axis)
            )

    @classmethod
    def from_summary(cls, runs: int, mean: np.ndarray, sem: np.ndarray) -> Self:
        """The moments that gave a summary."""
        squares = sem**2 * runs * (runs - 1) if runs > 1 else np.zeros_like(mean)
        return cls(runs, mean * runs, squares)

    def joined(self, other: "Moments") -> "Moments":
        """The moments of both sets of runs (Chan, Golub and LeVeque's update)."""
        runs = self.runs + other.runs
        with np.errstate(all="ignore"):
            apart = other.total / other.runs - self.total / self.runs
            squares = self.squares + other.squares + apart**2 * (self.runs * other.runs / runs)
            return Moments(runs, self.total + other.total, squares)

    def summary(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and its standard error, which is NaN for one run."""
        with np.errstate(all="ignore"):
            return self.total / self.runs, np.sqrt(self.squares / (self.runs - 1) / self.runs)

    def stacked(self) -> np.ndarray:
        """The total and the squares as one array."""
        return np.stack([self.total, self.squares])
