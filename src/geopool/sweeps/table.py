"""A table of points: a row for each setting, and a column for each key."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from geopool.errors import InputError
from geopool.keys import MAX_AXIS, Key, Named, Number, coordinate, is_axis, is_unset, tidy
from geopool.sweeps.design import POINT
from geopool.tables import name_key, read_table


def take_table(given: dict[str, Any], keys: Sequence[Key]) -> dict[str, np.ndarray]:
    """Take `points` from the keys as columns, or else any DataArrays that share a dimension."""
    table, linked = given.pop("points", None), _linked(given)
    if linked and not is_unset(table):
        raise InputError(f"{' and '.join(linked)} share a dimension: make them columns of points")
    if is_unset(table):
        return {name: _column(given.pop(name).values) for name in linked}

    if isinstance(table, str | PathLike):
        file = read_table(table)
        dashes = np.isin(file.words, ["", "-", "–", "—"])  # A row of units may look like this.
        for row in np.flatnonzero(dashes[file.codes].all(axis=1))[:1]:
            raise file.error(row, 0, "this row sets no key: remove it, or write null for defaults")
        spelled = {name_key(key.name): key.name for key in keys}
        columns = {spelled.get(name_key(name), name): file.values(name) for name in file.columns}
    elif isinstance(table, Mapping) or hasattr(table, "columns"):
        if any(getattr(getattr(table, "index", None), "names", ())):
            table = table.reset_index()
        columns = {str(name): _column(cells) for name, cells in table.items()}
    else:
        raise InputError("points must be one file, a DataFrame or a dict of columns")
    lengths = {len(cells) for cells in columns.values()}
    # Tables are often saved with their row numbers.
    columns = {name: cells for name, cells in columns.items() if name not in ("", POINT)}
    if not columns or len(lengths) > 1 or not 0 < max(lengths) <= MAX_AXIS:
        raise InputError(f"points needs columns of one length, from 1 to {MAX_AXIS:,}")
    if "model" in columns:
        raise InputError("model cannot be a column of points: one sweep has one model")
    return columns


def distinct(cells: np.ndarray, otherwise: Any) -> Any:
    """A column's distinct values as an axis, with `otherwise` for its blanks."""
    if cells.dtype != object:
        return np.unique(cells)
    filled = (otherwise if is_unset(cell) else cell for cell in cells)
    return list({_identity(cell): cell for cell in filled}.values())


def read_column(key: Key, cells: np.ndarray, otherwise: Any) -> Sequence[Any] | np.ndarray:
    """A key's value in each row, or an error that names the row."""
    if key.role == "setting":
        raise InputError(f"{key.name} cannot be a column of points: give it one value")
    if key.read_axis(otherwise) is not None:
        raise InputError(f"{key.name} is a column of points, so it cannot also be an axis")
    parse, numeric = key.parse, key.role == "number" and cells.dtype != object
    if numeric and isinstance(parse, Number) and parse.allows(cells).all():
        return cells.astype(int if parse.whole else float)

    read: dict[Any, Any] = {}
    for row, cell in enumerate(rows := cells.tolist()):
        if _identity(cell) not in read:
            try:
                read[_identity(cell)] = key.read(otherwise if is_unset(cell) else _typed(cell))
            except InputError as error:
                raise InputError(f"point {row}: {error}") from None
    named = {(x.label, x.digest, str(x.source)) for x in read.values() if isinstance(x, Named)}
    if len({label for label, *_ in named}) < len(named):
        raise InputError(f"two values of {key.name} in points have one name: rename one")
    values = [read[_identity(cell)] for cell in rows]
    numbers = key.role == "number" and all(isinstance(x, int | float) for x in read.values())
    return np.array(values) if numbers else values


def refuse_repeated_rows(columns: Sequence[Any]) -> None:
    """Refuse a table that has a setting twice, as an axis may not have a value twice."""
    if not columns:
        return
    codes = [np.unique(coordinate(column), return_inverse=True)[1] for column in columns]
    order = np.lexsort(codes)
    for at in np.flatnonzero(~np.diff(np.stack(codes)[:, order]).any(axis=0))[:1]:
        raise InputError(f"points {order[at]} and {order[at + 1]} are the same: remove one")


def _linked(given: Mapping[str, Any]) -> list[str]:
    """The keys whose values are DataArrays along one dimension."""
    by_dimension = defaultdict(list)
    for name, value in given.items():
        if len(getattr(value, "dims", ())) == 1:
            by_dimension[value.dims].append(name)
    shared = [names for names in by_dimension.values() if len(names) > 1]
    if len(shared) > 1:
        raise InputError("DataArrays may share one dimension only: give points a table")
    for first, *others in shared:
        (dim,) = given[first].dims
        for name in others:
            if not np.array_equal(given[first][dim], given[name][dim]):
                raise InputError(f"{first} and {name} differ in their labels along {dim}")
    return shared[0] if shared else []


def _column(cells: Any) -> np.ndarray:
    """A column as numbers if it has nothing else, or else as objects, with None for a blank."""
    if isinstance(cells, str) or not is_axis(cells):
        raise InputError(f"a column of points must be a list, not {cells}")
    if getattr(getattr(cells, "dtype", None), "kind", "") == "f":
        cells = tidy(np.asarray(cells))
        if not np.isnan(cells).any():
            return cells
    if hasattr(cells, "isna"):
        cells = cells.astype(object).where(~cells.isna(), None)
    items = cells.tolist() if hasattr(cells, "tolist") else cells
    column = np.fromiter((None if x != x else x for x in items), object, len(items))
    return tidy(column.astype(float)) if {*map(type, column)} <= {int, float} else column


def _typed(cell: Any) -> Any:
    """A cell as a user would type it: a table's 5.0 is 5."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _identity(cell: Any) -> Any:
    return str(_typed(cell)) if isinstance(cell, str | float | int | list | None) else id(cell)
