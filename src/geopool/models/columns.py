"""Keys whose value is a table with named columns: a file, or the columns themselves."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from geopool.errors import InputError
from geopool.keys import Key, Named, Number
from geopool.tables import Table, name_key, read_table

_SUMMARIES = ("total", "totals", "grand total", "subtotal", "sum", "average", "mean")
_NUMBER_LIKE = re.compile(r"[-+−<>~\s]*[.,]?\d[-+\d.,eE%/\s]*")


def table_key(name: str, about: str) -> Key:
    """A key that is unset by default, and whose value is a `Named` that holds a `Table`."""
    return Key(name, None, lambda given: _load(name, given), about)


def frames_as_columns(given: dict[str, Any]) -> tuple[dict[str, Any], tuple[Key, ...]]:
    """A model's `prepare` that keeps a pandas DataFrame from being taken for an axis."""
    frames = {name: x for name, x in given.items() if hasattr(x, "columns")}
    for name, frame in frames.items():
        frames[name] = frame.reset_index(drop=frame.index.name is None).to_dict("list")
    return given | frames, ()


def column(
    table: Table, name: str, allowed: Number, blanks: bool = False, scale: np.ndarray | int = 1
) -> np.ndarray:
    """A column of allowed numbers, with NaN for no value if it may have `blanks`."""
    values = table.numbers(name) * scale
    for row in np.flatnonzero(~(allowed.allows(values) | (np.isnan(values) & blanks)))[:1]:
        raise table.error(row, name, f"must be {allowed}, not {table.text(name)[row] or 'blank'}")
    return values


def prior_column(table: Table) -> np.ndarray:
    """The column `prior`, whose weights are scaled to sum to 1."""
    weights = column(table, "prior", Number(0))
    if not 0 < weights.sum() < np.inf:
        raise InputError(f"{table.source}: the column prior must have a positive sum")
    return weights / weights.sum()


def is_words(cells: np.ndarray) -> bool:
    """Whether no cell of a column is a number."""
    return not any(map(_NUMBER_LIKE.fullmatch, cells))


def row_names(table: Table, name: str, repeats: bool = False) -> np.ndarray:
    """The column `name`, or else a first column of words, with each name's spellings made one.

    With neither, rows that cannot repeat are numbered.
    """
    named_first = not table.has(name) and is_words(table.cells[:, 0])
    if not (named_first or table.has(name) or repeats):
        return np.arange(1, len(table) + 1).astype(str).astype(object)
    place = 0 if named_first else table.place(name)
    first: dict[str, str] = {}
    names = []
    for row, cell in enumerate(table.cells[:, place]):
        if not cell:
            raise table.error(row, place, f"this row needs the name of its {name}")
        # N.Y. and NY are one state, or its votes would count twice.
        spelling = name_key(re.sub(r"\.(?!\d)", "", unicodedata.normalize("NFKC", cell)))
        if spelling.rstrip(":") in _SUMMARIES:
            raise table.error(row, place, f"{cell} sums up other rows, and is no {name}: remove it")
        if spelling in first and not repeats:
            raise table.error(row, place, f"{cell} has a row already: give each {name} one row")
        names.append(first.setdefault(spelling, cell))
    return np.array(names, object)


def _load(key: str, given: Any) -> Named:
    source: Any
    if isinstance(given, Mapping):
        table = Table.from_columns(key, given)
        label, source = "", dict(zip(table.columns, table.cells.T.tolist(), strict=True))
    elif isinstance(given, str | PathLike):
        table = read_table(given)
        label, source = Path(given).name, str(Path(given).resolve())
    else:
        raise InputError(f"{key} must be a file or a dict of columns, not {given!r}")
    digest = hashlib.sha256(repr((table.columns, table.cells.tolist())).encode()).hexdigest()
    return Named(label or f"table-{digest[:6]}", source, table, digest)
