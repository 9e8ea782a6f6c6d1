"""A table of named columns, whose errors name the row and column of the file."""

import re
import unicodedata
from collections.abc import Sequence
from copy import copy
from typing import Any, Self, SupportsIndex

import numpy as np

from geopool.errors import InputError, unknown
from geopool.tables.files import encode
from geopool.tables.numerals import MISSING, NUMERAL, fault, number_or_inf

SUMMARIES = ("total", "totals", "grand total", "subtotal", "sum", "average", "mean")
"""The usual names of a row or a column that sums up the others."""

_NEEDLESS = re.compile(r"\.(?!\d)|^([-+]?\d+)\.0+$")


class Table:
    """Named columns of cells. Names match in any letter case, and `_` matches a space."""

    def __init__(
        self,
        source: str,
        columns: Sequence[str],
        words: np.ndarray,
        codes: np.ndarray,
        rows: np.ndarray,
        first_column: int = 1,
        decimal_comma: bool | np.ndarray = False,
    ) -> None:
        self.source = source
        self.columns = tuple(columns)
        self.words = words
        """The texts that cells hold, with no spaces around them. A blank cell has the first."""
        self.codes = codes
        """The position in `words` of the cell in each row and column."""
        self.rows = rows
        """Each row's number in the file."""
        self.decimal_comma = np.broadcast_to(decimal_comma, len(words))
        """For each word, whether its file writes decimals with a comma."""
        self._first_column = first_column
        self._places = {name_key(name): place for place, name in enumerate(columns)}
        self._parsed, self._values = np.zeros(len(words), bool), np.empty(len(words))

    @classmethod
    def from_columns(cls, source: str, given: Any) -> "Table":
        """The table of a dict or a DataFrame of columns, in which None is a blank."""
        names, columns = [], []
        for name, values in given.items():
            names.append(str(name))
            columns.append(np.asarray(values, object))
        if len({x.shape for x in columns}) != 1 or columns[0].ndim != 1 or not len(columns[0]):
            raise InputError(f"the columns of {source} must be lists of one length")
        words, codes, *_ = encode(["" if x is None else str(x) for x in cells] for cells in columns)
        rows = np.arange(1, len(columns[0]) + 1)
        return cls(source, names, words, codes.reshape(len(names), -1).T, rows).with_checked_names()

    def with_checked_names(self) -> "Table":
        """This table, once every column that holds anything has a name of its own."""
        for place, name in enumerate(self.columns):
            if name and self._places[name_key(name)] != place:
                raise InputError(f"{self.source} has two columns named {name!r}: rename one")
            if not name and place:
                for index in np.flatnonzero(self.codes[:, place])[:1]:
                    raise self.error(index, place, "the header has no name for this column")
        return self

    def only(self, rows: np.ndarray) -> Self:
        """This table with only some of its rows."""
        table = copy(self)
        table.codes, table.rows = self.codes[rows], self.rows[rows]
        return table

    @property
    def cells(self) -> np.ndarray:
        """The text of each row and column."""
        return self.words[self.codes]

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
        return self.words[self.codes[:, self.place(name)]]

    def numbers(self, name: str) -> np.ndarray:
        """A column as floats, with NaN where a cell has no value."""
        return self.block([self.place(name)])[:, 0]

    def values(self, name: str) -> np.ndarray:
        """A column as floats if all its cells are numbers, or else as floats, words and Nones."""
        cells, places = self.text(name), [self.place(name)]
        words = {x for x in set(cells) if not NUMERAL.fullmatch(x) and x.lower() not in MISSING}
        is_word = np.fromiter(map(words.__contains__, cells), bool, len(cells))
        numbers = self._numbers(self.codes[:, places] * ~is_word[:, None], places)[:, 0]
        if not np.isnan(numbers).any():
            return numbers
        values = numbers.astype(object)
        values[np.isnan(numbers)], values[is_word] = None, cells[is_word]
        return values

    def block(self, places: Sequence[int]) -> np.ndarray:
        """The columns at these positions as floats, with NaN where a cell has no value."""
        return self._numbers(self.codes[:, places], places)

    def parse(self, codes: np.ndarray) -> np.ndarray:
        """The numbers that these codes stand for: NaN for no value, and infinity for no number."""
        new = np.zeros(len(self.words), bool)
        new[codes] = True
        new &= ~self._parsed
        numbers = map(number_or_inf, self.words[new], self.decimal_comma[new].tolist())
        self._values[new], self._parsed[new] = np.fromiter(numbers, float), True
        return self._values[codes]

    def _numbers(self, codes: np.ndarray, places: Sequence[int]) -> np.ndarray:
        values = self.parse(codes)
        for row, column in np.argwhere(np.isinf(values))[:1]:
            raise self.no_number(row, places[int(column)])
        return values

    def no_number(self, index: SupportsIndex, place: int) -> InputError:
        """The error that says why a cell is no number."""
        code = self.codes[index, place]
        word = self.words[code]
        return self.error(index, place, f"{word[:40]!r} {fault(word, self.decimal_comma[code])}")

    def row_name(self, index: SupportsIndex) -> str:
        """The `index`th row, as a message names it."""
        return f"row {self.rows[index]}"

    def error(self, index: SupportsIndex, column: str | SupportsIndex, problem: str) -> InputError:
        """The error for the cell in the table's `index`th row, naming its place in the file."""
        place = self.place(column) if isinstance(column, str) else int(column)
        name = f" ({self.columns[place]})" if self.columns[place] else ""
        where = f"{self.row_name(index)}, column {place + self._first_column}{name}"
        return InputError(f"{self.source}, {where}: {problem}")


def name_key(name: str) -> str:
    """What two spellings of one name have in common."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def label_key(label: str) -> str:
    """`name_key` for a cell that names a row: N.Y. is also NY, and 7.0 is 7."""
    label = unicodedata.normalize("NFKC", label)
    return name_key(_NEEDLESS.sub(r"\1", label) if "." in label else label)
