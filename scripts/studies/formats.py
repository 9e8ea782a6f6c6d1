"""Numbers and tables as Markdown."""

from collections.abc import Iterable, Sequence
from typing import SupportsFloat

import numpy as np
import xarray as xr


def number(value: SupportsFloat, places: int = 1) -> str:
    """A number with so many decimal places, and a true minus sign."""
    return f"{float(value):z,.{places}f}".replace("-", "−")


def digits(value: SupportsFloat, count: int = 2) -> str:
    """A number with so many significant digits."""
    return np.format_float_positional(float(value), count, fractional=False, trim="-")


def percent(share: SupportsFloat, places: int = 1) -> str:
    """A share as a percentage."""
    return f"{number(100 * float(share), places)}%"


def plus_minus(mean: SupportsFloat, sem: SupportsFloat, places: int = 1) -> str:
    """A mean and its standard error."""
    return f"{number(mean, places)} ± {number(sem, places)}"


def span(low: SupportsFloat, high: SupportsFloat, places: int = 1) -> str:
    """The ends of an interval."""
    return f"{number(low, places)} to {number(high, places)}"


def difference(found: xr.Dataset) -> str:
    """One cell of a comparison, with its interval."""
    return f"{number(found.difference, 2)} ({span(found.low, found.high, 2)})"


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table."""
    head, *body = (f"| {' | '.join(map(str, row))} |" for row in (header, *rows))
    return "\n".join([head, "|---" * len(header) + "|", *body])
