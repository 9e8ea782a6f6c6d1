"""A table of named columns, whose errors name the row and column of the file."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, SupportsIndex

import numpy as np

from geopool.errors import InputError, unknown
from geopool.tables.numerals import MISSING, NUMERAL, read_number


class Table:
    """Named columns of cells. Names match in any letter case, and `_` matches a space."""

    def __init__(
        self,
        source: str,
        columns: Sequence[str],
        cells: np.ndarray,
        rows: np.ndarray,
        first_column: int = 1,
        decimal_comma: bool = False,
    ) -> None:
        self.source = source
        self.columns = tuple(columns)
        self.cells = cells
        """The text of each row and column, with no spaces around it."""
        self.rows = rows
        """Each row's number in the file."""
        self._first_column = first_column
        self._decimal_comma = decimal_comma
        self._places = {name_key(name): place for place, name in enumerate(columns)}

    @classmethod
    def from_columns(cls, source: str, given: Any) -> "Table":
        """The table of a dict or a DataFrame of columns, in which None is a blank."""
        names, columns = [], []
        for name, values in given.items():
            names.append(str(name))
            columns.append(np.asarray(values, object))
        if len({x.shape for x in columns}) != 1 or columns[0].ndim != 1 or not len(columns[0]):
            raise InputError(f"the columns of {source} must be lists of one length")
        cells = [["" if cell is None else str(cell).strip() for cell in x] for x in columns]
        rows = np.arange(1, len(cells[0]) + 1)
        return cls(source, names, np.array(cells, object).T, rows).with_checked_names()

    def with_checked_names(self) -> "Table":
        """This table, once every column that holds anything has a name of its own."""
        for place, name in enumerate(self.columns):
            if name and self.place(name) != place:
                raise InputError(f"{self.source} has two columns named {name!r}: rename one")
            if not name and place:
                for index in np.flatnonzero(self.cells[:, place] != "")[:1]:
                    raise self.error(index, place, "the header has no name for this column")
        return self

    def __len__(self) -> int:
        return len(self.rows)

    def has(self, name: str) -> bool:
        """Whether there is a column of this name."""
        return name_key(name) in self._places

    def place(self, name: str) -> int:
        """A column's position in `columns`."""
        if not self.has(name):
            raise InputError(f"{self.source}: {unknown('column', name, self.columns)}")
        return self._places[name_key(name)]

    def text(self, name: str) -> np.ndarray:
        """A column as an array of strings."""
        return self.cells[:, self.place(name)]

    def numbers(self, name: str) -> np.ndarray:
        """A column as floats, with NaN where a cell has no value."""
        return self.block([self.place(name)])[:, 0]

    def values(self, name: str) -> np.ndarray:
        """A column as floats if all its cells are numbers, or else as floats, words and Nones."""
        cells = self.text(name)
        words = {x for x in set(cells) if not NUMERAL.fullmatch(x) and x.lower() not in MISSING}
        is_word = np.fromiter(map(words.__contains__, cells), bool, len(cells))
        numbers = self._numbers(np.where(is_word, "", cells)[:, None], [self.place(name)])[:, 0]
        if not np.isnan(numbers).any():
            return numbers
        values = numbers.astype(object)
        values[np.isnan(numbers)], values[is_word] = None, cells[is_word]
        return values

    def block(self, places: Sequence[int]) -> np.ndarray:
        """The columns at these positions as floats, with NaN where a cell has no value."""
        return self._numbers(self.cells[:, places], places)

    def _numbers(self, cells: np.ndarray, places: Sequence[int]) -> np.ndarray:
        # Python reads plain decimals quickly, but it also takes 1_0 and inf for numbers.
        if not self._decimal_comma and "_" not in "".join(cells.flat):
            with suppress(ValueError):
                values = np.where(cells == "", "nan", cells).astype(float)
                if not np.isinf(values).any():
                    return values
        known = {}
        for cell in dict.fromkeys(cells.flat):
            try:
                known[cell] = read_number(cell, self._decimal_comma)
            except ValueError as error:
                row, column = np.argwhere(cells == cell)[0]
                raise self.error(row, places[int(column)], f"{cell[:40]!r} {error}") from None
        return np.fromiter(map(known.get, cells.flat), float, cells.size).reshape(cells.shape)

    def error(self, index: SupportsIndex, column: str | SupportsIndex, problem: str) -> InputError:
        """The error for the cell in the table's `index`th row, naming its place in the file."""
        place = self.place(column) if isinstance(column, str) else int(column)
        name = f" ({self.columns[place]})" if self.columns[place] else ""
        where = f"row {self.rows[index]}, column {place + self._first_column}{name}"
        return InputError(f"{self.source}, {where}: {problem}")


def name_key(name: str) -> str:
    """What two spellings of one name have in common."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())
