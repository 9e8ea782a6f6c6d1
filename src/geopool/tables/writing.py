"""Writing columns as CSV, TSV or xlsx, so that a spreadsheet never takes text for a formula."""

__lazy_modules__ = ["openpyxl", "openpyxl.cell.cell", "openpyxl.writer.excel"]

import csv
import io
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np
from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
from openpyxl.writer.excel import ExcelWriter

from geopool.errors import InputError
from geopool.tables.numerals import NUMERAL

SUFFIXES = (".csv", ".tsv", ".xlsx")

SHEET_ROWS = 1_048_576
"""The most rows that a workbook's sheet can hold."""

_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def write_table(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    """Write columns of numbers and of text. NaN is a blank, and floats have 12 digits."""
    if path.suffix.lower() == ".xlsx":
        _write_workbook(path, columns)
        return
    cells = (_numerals(x) if x.dtype.kind in "fi" else guarded(x) for x in columns.values())
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerow(guarded(columns))
        writer.writerows(zip(*cells, strict=True))


def _numerals(values: np.ndarray) -> list[str]:
    return [f"{value:.12g}" if value == value else "" for value in values.tolist()]


def guarded(words: Iterable[str]) -> list[str]:
    """Text, with an apostrophe before any that a spreadsheet would compute."""
    return [f"'{x}" if x.startswith(_FORMULA) and not NUMERAL.fullmatch(x) else x for x in words]


def _write_workbook(path: Path, columns: Mapping[str, np.ndarray]) -> None:

    def text(words: str) -> Any:
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", words))
        cell.data_type = "s"
        return cell if words else None

    def cells(values: np.ndarray) -> Iterable[Any]:
        if values.dtype.kind in "fi":
            return (float(numeral) if numeral else None for numeral in _numerals(values))
        return map(text, values)

    if max(map(len, columns.values())) >= SHEET_ROWS:
        raise InputError(f"a workbook holds {SHEET_ROWS:,} rows, too few for this table: write CSV")
    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append([text(name) for name in columns])
    for row in zip(*map(cells, columns.values()), strict=True):
        sheet.append(row)
    # With no time of writing in the workbook or its archive, the same table is the same file.
    book.properties.created = book.properties.modified = datetime(2000, 1, 1)
    ExcelWriter(book, ZipFile(buffer := io.BytesIO(), "w")).save()
    with ZipFile(buffer) as dated, ZipFile(path, "w") as archive:
        for name in dated.namelist():
            archive.writestr(ZipInfo(name), dated.read(name), ZIP_DEFLATED)
