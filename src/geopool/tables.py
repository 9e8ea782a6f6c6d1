"""The one reader of every table that geopool takes: CSV, TSV and xlsx.

Rows and columns are numbered from 1, as a spreadsheet shows the file.
"""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from decimal import Decimal
from itertools import chain, islice, takewhile
from os import PathLike
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from geopool.errors import InputError, unknown

MISSING = frozenset(["", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null"])
"""What a cell with no value may hold, in any letter case."""

_TOP = 50
"""The number of rows that decide the separator and the header."""

_NUMERAL = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?)\s*(?:(%)|/\s*(\d+))?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

Row = tuple[int, list[str]]


class Matrix(NamedTuple):
    """A full rectangle of numbers, with the names of its rows if it has any."""

    values: np.ndarray
    labels: tuple[str, ...] | None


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

    def block(self, places: Sequence[int]) -> np.ndarray:
        """The columns at these positions as floats, with NaN where a cell has no value."""
        cells = self.cells[:, places]
        with suppress(ValueError):
            values = np.where(cells == "", "nan", cells).astype(float)
            if not np.isinf(values).any():
                return values
        known = {}
        for cell in dict.fromkeys(cells.flat):
            try:
                known[cell] = _number(cell, self._decimal_comma)
            except ValueError as error:
                row, column = np.argwhere(cells == cell)[0]
                raise self.error(row, places[column], f"{cell[:40]!r} {error}") from None
        return np.fromiter(map(known.get, cells.flat), float, cells.size).reshape(cells.shape)

    def error(self, index: int, column: str | int, problem: str) -> InputError:
        """The error for the cell in the table's `index`th row, naming its place in the file."""
        place = self.place(column) if isinstance(column, str) else column
        name = f" ({self.columns[place]})" if self.columns[place] else ""
        where = f"row {self.rows[index]}, column {place + self._first_column}{name}"
        return InputError(f"{self.source}, {where}: {problem}")


def name_key(name: str) -> str:
    """What two spellings of one name have in common."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def read_table(path: str | PathLike[str]) -> Table:
    """Read a table that has a header."""
    table = _read(path, headed=True)
    for place, name in enumerate(table.columns):
        if name and table.place(name) != place:
            raise InputError(f"{path} has two columns named {name!r}: rename or remove one")
        if not name and place:
            for index in np.flatnonzero(table.cells[:, place] != "")[:1]:
                raise table.error(index, place, "the header has no name for this column")
    return table


def read_matrix(path: str | PathLike[str], labelled: bool = False) -> Matrix:
    """Read a table of numbers, in which every cell must be filled.

    If `labelled`, it has a header, and its first column names the rows. If not, it may have a
    header of words.
    """
    table = _read(path, headed=labelled)
    values = table.block(range(labelled, len(table.columns)))
    blank = np.hstack([table.cells[:, : int(labelled)] == "", np.isnan(values)])
    for row, column in np.argwhere(blank)[:1]:
        raise table.error(row, column, "every cell needs a value, and this one has none")
    return Matrix(values, tuple(table.cells[:, 0]) if labelled else None)


def _number(cell: str, decimal_comma: bool) -> float:
    """A decimal, a percentage or a fraction as the nearest float."""
    if cell.lower() in MISSING:
        return math.nan
    if _THOUSANDS.fullmatch(cell) and not decimal_comma:
        raise ValueError("is ambiguous: write it with a decimal point, or with no comma")
    if parts := _NUMERAL.fullmatch(cell.replace("−", "-")):
        with suppress(ArithmeticError):
            value = Decimal(parts[1].replace(",", ".")) / Decimal(
                parts[3] or (100 if parts[2] else 1)
            )
            if math.isfinite(value):
                return float(value)
    raise ValueError("is not a number: write it like 0.25, 25% or 1/4")


def _read(path: str | PathLike[str], headed: bool) -> Table:
    """The rectangle of cells below any title and header."""
    is_workbook = Path(path).suffix.lower() in (".xlsx", ".xlsm")
    try:
        lines, separator = (_sheet(path), "") if is_workbook else _delimited(path)
        stripped = ([cell.strip() for cell in line] for line in lines)
        rows = (row for row in enumerate(stripped, 1) if any(row[1]))
        top = list(islice(rows, _TOP))
        header, start = _find_header(path, top, headed)
        return _rectangle(str(path), header, chain(top[start:], rows), separator)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8, or as xlsx") from None
    except (OSError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def _delimited(path: str | PathLike[str]) -> tuple[Iterator[list[str]], str]:
    """The rows of a text file, split at the separator that gives most rows the same width."""
    content = Path(path).read_text("utf-8-sig")

    def split(text: str, separator: str, strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(
            io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict
        )

    def agreement(separator: str) -> int:
        widths = Counter(len(row) for row in split(sample, separator) if len(row) > 1)
        return max(widths.values(), default=0)

    def checked(rows: Iterator[list[str]]) -> Iterator[list[str]]:
        done = 0
        try:
            for row in rows:
                done += 1
                yield row
        except csv.Error as error:
            raise InputError(
                f"{path}, row {done + 1}: check its quotation marks ({error})"
            ) from None

    sample = "\n".join(content[: csv.field_size_limit()].split("\n")[:_TOP])
    # On a tie the commas are decimal commas, and spaces only ever separate bare numbers.
    separator = max("\t;,", key=agreement)
    if not agreement(separator):
        bare = all(map(_NUMERAL.fullmatch, sample.strip().rpartition("\n")[2].split()))
        separator = " " if bare and not re.search(r"[^\d\s.eE+-]", sample) else ","
    return checked(split(content, separator, strict=True)), separator


def _sheet(path: str | PathLike[str]) -> list[list[str]]:
    """The rows of a workbook's first visible sheet that holds a number."""
    import openpyxl  # noqa: PLC0415

    def sheets(data_only: bool) -> Iterator[list[list]]:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=data_only)) as book:
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some writers record the wrong size.
                    yield [list(row) for row in sheet.iter_rows(values_only=True)]

    try:
        for values in sheets(data_only=True):
            rows = [["" if value is None else str(value) for value in row] for row in values]
            if any(map(_has_number, rows)):
                return rows
    except (BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot read {path} as an xlsx workbook: {error}") from None
    return []


def _has_number(cells: Iterable[str]) -> bool:
    return any(map(_NUMERAL.fullmatch, cells))


def _filled(row: Row) -> list[int]:
    return [place for place, cell in enumerate(row[1]) if cell]


def _find_header(path: str | PathLike[str], top: list[Row], headed: bool) -> tuple[list[str], int]:
    """The header's cells, and the position in `top` of the first row of data."""

    def is_words(row: Row) -> bool:
        return not _has_number(row[1]) and not MISSING.issuperset(map(str.lower, row[1]))

    if not headed:
        words = list(takewhile(is_words, top))
        if len(words) == len(top):
            raise InputError(f"{path} has no rows of numbers")
        return (max(words, key=lambda row: len(_filled(row)))[1] if words else []), len(words)
    if not top:
        raise InputError(f"{path} has no rows of data")
    last = max(_filled(row)[-1] for row in top)
    titles = takewhile(lambda row: len(_filled(row)) == 1 and _filled(row)[0] < last, top)
    first = len(list(titles))
    candidates = [top[first], *takewhile(is_words, top[first + 1 :])]
    number, header = max(candidates, key=lambda row: len(_filled(row)))
    numerals = [cell for cell in header[1:] if _NUMERAL.fullmatch(cell)]
    if not all(map(str.isdecimal, numerals)) or numerals == ["1", "0"]:
        raise InputError(f"{path}, row {number}: expected a header that names the columns")
    return header, top.index((number, header)) + 1


def _rectangle(source: str, header: list[str], rows: Iterable[Row], separator: str) -> Table:
    """Rows as a table, less the empty columns at its sides and a column that only counts rows."""
    cells: list[str] = []
    numbers = []
    width = 0
    for number, row in rows:
        if not width:
            width = _filled((0, header if len(_filled((0, header))) > 1 else row))[-1] + 1
        if len(row) != width:
            # A workbook stores no cell for a blank, so only text can have a short row.
            if any(row[width:]) or (separator and len(row) < width):
                column = _filled((0, row))[-1] + 1 if len(row) > width else len(row) + 1
                problem = f"the table has {width} columns, and this row has {len(row)}"
                raise InputError(f"{source}, row {number}, column {column}: {problem}")
            row = (row + [""] * width)[:width]
        cells += row
        numbers.append(number)
    if not numbers:
        raise InputError(f"{source} has no rows of data")
    grid = np.array(cells, object).reshape(-1, width)
    names = (header + [""] * width)[:width]
    left = next(place for place in range(width) if names[place] or grid[:, place].any())
    if not names[left] and any(names[left + 1 :]) and grid[0, left] in ("0", "1"):
        count = map(str, range(int(grid[0, left]), len(grid) + 1))
        left += all(map(str.__eq__, grid[:, left], count))
    return Table(
        source, names[left:], grid[:, left:], np.array(numbers), left + 1, separator == ";"
    )
