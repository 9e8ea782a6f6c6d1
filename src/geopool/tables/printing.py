"""Numbers, labels and short tables as text for people to read."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class Listing(NamedTuple):
    """A table, with a line to go above it and any to go below."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def as_text(listing: Listing) -> str:
    """A listing as it is printed."""
    lines = (f"  {line}".rstrip() for line in aligned([listing.header, *listing.rows]))
    return "\n".join([f"{printable(listing.title)}:", *lines, *map(printable, listing.notes)])


def aligned(rows: Sequence[Sequence[str]], left: Collection[int] = ()) -> list[str]:
    """Rows as lines. Their columns are set to the right, but for those numbered in `left`."""
    columns = []
    for place, column in enumerate(zip(*rows, strict=True)):
        align, width = str.ljust if place in left else str.rjust, max(map(len, column))
        columns.append([align(printable(cell), width) for cell in column])
    return ["  ".join(row) for row in zip(*columns, strict=True)]


def printable(words: str) -> str:
    """A user's text on one line, with nothing that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in words)


def label(value: Any) -> str:
    """A coordinate's value as a user would type it."""
    value = np.asarray(value).item()
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def key_values(keys: Mapping[Hashable, Any]) -> str:
    """Keys and their values, as `key=value` words."""
    return " ".join(f"{name}={label(value)}" for name, value in keys.items())


def number(value: float, error: float = math.nan) -> str:
    """A value to two digits of its error if it has one, or else to six digits."""
    if not (math.isfinite(value) and 1e-5 * abs(value) < error < math.inf):
        return f"{value:.6g}"
    places = 1 - math.floor(math.log10(error))
    if places < 8:
        return f"{value:z.{max(places, 0)}f}"
    return f"{value:.{max(math.floor(math.log10(abs(value) or error)) + places, 0)}e}"


def estimate(value: float, sem: float = math.nan) -> str:
    """A mean, with its standard error unless that is unknown or mere rounding."""
    if not 1e-5 * abs(value) < sem < math.inf:
        return number(value)
    return f"{number(value, sem)} ± {number(sem, sem)}"


def left_out(count: int) -> list[str]:
    """A note of the rows that a table has no room for."""
    return [f"... and {count:,} more."] if count > 0 else []
