"""The cells of a text file or a workbook, with no meaning given to them yet."""

__lazy_modules__ = ["openpyxl", "pyarrow", "pyarrow.compute"]

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from itertools import batched, chain, compress, count, islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.compute as pc

from geopool.errors import InputError
from geopool.tables.numerals import has_number

_SAMPLE = 100
"""The number of lines that decide the separator."""

_AT_ONCE = 1024
"""The rows that are held as Python's objects at a time."""


class Cells(NamedTuple):
    """Rows of any widths, laid end to end."""

    words: np.ndarray
    """The texts that cells hold, with no spaces around them. Only the first is blank."""
    codes: np.ndarray
    """Every cell, as a position in `words`."""
    bounds: np.ndarray
    """Where each row starts in `codes`, and where the last one ends."""
    separator: str
    """Empty for a workbook."""

    def row(self, index: int) -> list[str]:
        """One row's cells."""
        start, stop = self.bounds[index : index + 2].tolist()
        return self.words.take(self.codes[start:stop]).tolist()


def encode(rows: Iterable[list[str]], separator: str = "") -> Cells:
    """Rows of text as cells. Long files repeat themselves, and so stay small."""
    kind, batches = pa.list_(pa.string()), batched(rows, _AT_ONCE, strict=False)
    table = pa.chunked_array((pa.array(batch, kind) for batch in batches), kind)
    cells = pc.list_flatten(table).dictionary_encode().combine_chunks()
    words = np.fromiter(map(str.strip, cells.dictionary.to_pylist()), object)
    filled = words != ""
    codes = (np.cumsum(filled) * filled).astype(np.int32)[cells.indices.to_numpy()]
    bounds = np.append(0, np.cumsum(pc.list_value_length(table).to_numpy()))
    del table, cells
    pa.default_memory_pool().release_unused()
    return Cells(np.append(np.array([""], object), words[filled]), codes, bounds, separator)


def read_cells(path: Path) -> Cells:
    """Every cell of a file."""
    try:
        return _workbook(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _delimited(path)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8, or as xlsx") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def _delimited(path: Path) -> Cells:
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = list(islice(file, _SAMPLE))
        separator = _separator("".join(head)[: csv.field_size_limit()])
        rows, numbers = _split(chain(head, file), separator, strict=True), count(1)
        try:
            return encode(compress(rows, numbers), separator)  # Each good row takes its number.
        except csv.Error as error:
            where = f"{path}, row {next(numbers)}"
            raise InputError(f"{where}: check its quotation marks ({error})") from None


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(sample: str) -> str:
    """The separator that gives most rows one width. `csv.Sniffer` splits at decimal commas."""

    def agreement(separator: str) -> int:
        rows = _split(io.StringIO(sample, newline=""), separator)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    # On a tie the commas are decimal commas, and spaces only ever separate bare numbers.
    best = max("\t;,", key=agreement)
    if agreement(best):
        return best
    return "," if re.search(r"[^\d\s.eE+-]", sample) else " "


def _workbook(path: Path) -> Cells:
    """The first visible sheet with a number among its cells, or else the one with most cells."""
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
            sheets = []
            for name, rows in _sheets(path, data_only=True):
                text = [[_text(cell) for cell in row] for row in rows]
                filled = sum(map(bool, chain(*text)))
                sheets.append((filled, name, rows, text))
                if filled > 1 and has_number(chain(*text)):
                    del sheets[:-1]
                    break
            _, name, rows, text = max(sheets, key=lambda sheet: sheet[0])
            _show_uncomputed(path, name, rows, text)
            return encode(text)
    except (BadZipFile, KeyError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"cannot read {path} as an xlsx workbook: {error}") from None


def _sheets(path: Path, data_only: bool) -> Iterator[tuple[str, list[Any]]]:
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=data_only)) as book:
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # Some writers record the wrong size.
                yield sheet.title, list(sheet.iter_rows())


def _show_uncomputed(path: Path, name: str, rows: list[Any], text: list[list[str]]) -> None:
    """Put in the text of each formula that was saved with no value, so that it is no blank."""
    stored = (cell for cell in chain(*rows) if hasattr(cell, "row"))
    blanks = [cell for cell in stored if cell.value is None and cell.data_type == "n"]
    if blanks:
        formulas = next(rows for title, rows in _sheets(path, data_only=False) if title == name)
        for cell in blanks:
            row, column = cell.row - 1, cell.column - 1
            text[row][column] = _text(formulas[row][column])


def _text(cell: Any) -> str:
    """A cell as a CSV file would hold it, with all its digits."""
    value = cell.value
    # In a number format, a percent sign that is quoted or escaped scales nothing.
    if type(value) in (int, float) and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
        return f"{Decimal(str(value)).scaleb(2):f}%"
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
