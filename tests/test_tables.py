"""The table reader gives one result for every way of saving a table, or names the cell at fault."""

import csv
import re
import subprocess
import sys
from datetime import datetime

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geopool import InputError
from geopool.tables import files, read_matrix, read_table
from geopool.tables.numerals import read_number
from geopool.tables.writing import write_table


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "content",
    [
        "name,a,b\nx,0.25,1\né,,0.007\n",
        "\ufeffname,a,b\r\nx,0.25,1\r\né,,0.007",
        "name,a,b\rx,0.25,1\ré,,0.007\r",
        "name\ta\tb\nx\t0.25\t1\né\t\t0.007\n",
        "name\ta\tb\nx\t0,25\t1,000\né\t\t0,007\n",
        "name;a;b\nx;0,25;1,000\né;;0,007\n",
        "name;a;b\nx;0.25;1.000\né;;0.007\n",
        'name,a,b\nx,"0,25",1\né,,"0,007"\n',
        "name,a,b\nx,25%,100%\né,NA,0.7%\n",
        "name;a;b\nx;25\u00a0%;100 %\né;-;0,7 %\n",
        "name,a,b\nx,1/4,1\né,#N/A,7E-03\n",
        ' NAME , "A", B \n x , .25 , 1 \n é ,  , .007 \n',
        "\n\nname,a,b\n,,\nx,0.25,1\n  \né,,0.007\n,,\n\n",
        "Forecasts for 2030\n\nname,a,b\nx,0.25,1\né,,0.007\n",
        "Forecasts,,\nSaved on,Monday,\n,,\nname,a,b\nx,0.25,1\né,,0.007\n",
        "sep=;\nname;a;b\nx;0,25;1\né;;0,007\n",
        ",name,a,b,,\n,x,0.25,1,,\n,é,,0.007,,\n",
        ",name,a,b\n0,x,0.25,1\n1,é,,0.007\n",
    ],
)
def test_every_way_of_saving_a_table_reads_the_same(saved, content):
    table = read_table(saved(content))
    assert len(table.columns) == 3
    assert table.text("name").tolist() == ["x", "é"]
    np.testing.assert_array_equal(table.numbers("a"), [0.25, np.nan])
    np.testing.assert_array_equal(table.numbers("b"), [1, 0.007])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\nname,a\nx,0.5\ny,often\n", "row 5, column 2 (a): 'often' is not a number"),
        (",name,a\n,x,inf\n", "row 2, column 3 (a): 'inf' is not a number"),
        ("name,a\nx,0_5\n", "'0_5' is not a number"),
        ("name,a\nx,1/0\n", "'1/0' is not a number"),
        ("name,a\nx,#DIV/0!\n", "'#DIV/0!' is not a number"),
        ('name,a\nx,"1,250"\n', "row 2, column 2 (a): '1,250' is ambiguous: write 1250 or 1.250"),
        ("name;a\nx;0,5\ny;1.250\n", "row 3, column 2 (a): '1.250' is ambiguous"),
        ("name,a\nx,0.5\ny,0,5\n", "row 3, column 3: the table has 2 columns, and this row has 3"),
        ("name,a,b\nx,0.5\n", "row 2, column 3: the table has 3 columns, and this row has 2"),
        ('name,a\nx,0.5\n"y,0.5\nz,1\n', "row 3: check its quotation marks"),
        ("name,a,A\nx,1,1\n", "two columns named 'a'"),
        ("name,,a\nx,1,1\n", "row 2, column 2: the header has no name for this column"),
        (",a,b\nx,high,low\ny,0.5,0.5\n", "row 2, column 2 (a): 'high' is not a number"),
        ("x,0.5\ny,0.25\n", "row 1: expected the names of the columns"),
        ("name,b\nx,1\n", "unknown column 'a'"),
        ("name,a\n", "has no rows of data"),
        ("", "has no rows of data"),
        ("name,a\né,1\n".encode("cp1252"), "is not UTF-8 text"),
        ("name,a\nx,1\n".encode("utf-16"), "is not UTF-8 text"),
    ],
)
def test_a_fault_is_named_by_its_place_in_the_file(saved, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_table(saved(content)).numbers("a")


def test_rows_keep_their_cells_and_numbers_from_batch_to_batch(saved, monkeypatch):
    monkeypatch.setattr(files, "_AT_ONCE", 2)
    content = 'Title\r\nname;a\r\n\r\n\r\n"x\ny";0,5\r\n"y; or z";\r\n'
    table = read_table(saved(content))
    assert table.cells.tolist() == [["x\ny", "0,5"], ["y; or z", ""]]
    assert table.rows.tolist() == [5, 6]
    with pytest.raises(InputError, match="row 7: check its quotation marks"):
        read_table(saved(content + '"z"z;1'))


def test_row_numbers_are_kept_where_they_are_the_only_names(saved):
    table = read_table(saved(",a,b\n1,0.5,0.25\n2,0.1,0.2\n"))
    assert table.cells[:, 0].tolist() == ["1", "2"]


@pytest.mark.parametrize(
    "content",
    [
        "1,0,1\n0,0,1\n",
        "1 0 1\n0  0 1 \n",
        "1;0;1\n\n0;0;1\n",
        "Flips\nann,bo,cy\n1,0,1\n0,0,1\n",
        ",ann,bo,cy\n0,1,0,1\n1,0,0,1\n",
        "1.0e+00,0.0,1,\n0,0,1,\n",
    ],
)
def test_a_matrix_needs_no_header(saved, content):
    matrix = read_matrix(saved(content))
    assert matrix.values.tolist() == [[1, 0, 1], [0, 0, 1]]
    assert matrix.labels is None


def test_a_matrix_may_be_one_column_or_have_labels(saved):
    assert read_matrix(saved("1\n0\n")).values.tolist() == [[1], [0]]
    values, labels = read_matrix(saved("die,1,2\nfair,1/2,1/2\nbent,90%,10%\n"), labelled=True)
    assert (values.tolist(), labels) == ([[0.5, 0.5], [0.9, 0.1]], ("fair", "bent"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,0,1\n0,1\n", "row 2, column 3"),
        ("1,0\n\n0,1,1\n", "row 3, column 3"),
        ("1,0,1\n0,,1\n", "row 2, column 2: every cell needs a value"),
        ("1,O,1\n0,1,1\n", "row 1, column 2: 'O' is not a number"),
        ("H,T\nT,T\n", "no rows of numbers"),
    ],
)
def test_a_matrix_must_be_full(saved, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_matrix(saved(content))


def test_a_workbook_is_read_from_its_first_sheet_of_numbers(tmp_path):
    rows = [["Title"], [], ["name", "a", "b"], [datetime(2030, 1, 2), 0.25], ["y", "50%", 1]]
    table = read_table(workbook(tmp_path / "book.xlsx", [["Read me"]], rows))
    assert table.text("name").tolist() == ["2030-01-02", "y"]
    assert table.rows.tolist() == [4, 5]
    np.testing.assert_array_equal(table.block([1, 2]), [[0.25, np.nan], [0.5, 1]])


def test_a_workbook_shows_percentages_as_a_csv_file_does(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["name", "margin"])
    for name, value, shown in [("x", 0.035, "0%"), ("y", 1, "0.0%"), ("z", 3, '0"%"')]:
        book.active.append([name, value])
        book.active.cell(book.active.max_row, 2).number_format = shown
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx")
    assert table.text("margin").tolist() == ["3.5%", "100%", "3"]
    assert table.numbers("margin").tolist() == [0.035, 1, 3]


def test_a_formula_with_no_value_is_not_a_blank(tmp_path):
    rows = [["name", "a"], ["=x", 0.5], ["y", "=1-B2"]]
    table = read_table(workbook(tmp_path / "book.xlsx", rows))
    assert table.text("name").tolist() == ["=x", "y"]
    with pytest.raises(InputError, match=r"row 3, column 2 .*'=1-B2' is not a number"):
        table.numbers("a")


def test_a_file_that_cannot_be_read_says_why(saved, tmp_path):
    for path, message in [
        (tmp_path / "absent.csv", "No such file"),
        (tmp_path, "Is a directory"),
        (saved("name,a\nx,1\n", "text.xlsx"), "as an xlsx workbook"),
    ]:
        with pytest.raises(InputError, match=message):
            read_table(path)


@given(st.integers(0, 10**6))
def test_a_percentage_is_the_same_float_as_its_decimal(millionths):
    percent = f"{millionths // 10**4},{millionths % 10**4:04}%"
    assert read_number(percent, decimal_comma=True) == millionths / 10**6


COLUMNS = {
    "=name": np.array(["=1+1", "@a", "-b", "-5", 'c,"d"\ne'], object),
    "p": np.array([0.1 + 0.2, np.nan, 1, 1e-20, 0]),
}


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.tsv", "\t")])
def test_written_text_is_never_a_formula(tmp_path, name, separator):
    write_table(tmp_path / name, COLUMNS)
    with (tmp_path / name).open(newline="") as file:
        names, numbers = zip(*csv.reader(file, delimiter=separator), strict=True)
    assert names == ("'=name", "'=1+1", "'@a", "'-b", "-5", 'c,"d"\ne')
    assert numbers == ("p", "0.3", "", "1", "1e-20", "0")


def test_a_written_workbook_holds_text_as_text(tmp_path):
    write_table(tmp_path / "out.xlsx", COLUMNS)
    names, numbers = openpyxl.load_workbook(tmp_path / "out.xlsx").active.columns
    assert [(x.value, x.data_type) for x in names[1:]] == [(x, "s") for x in COLUMNS["=name"]]
    assert [cell.value for cell in numbers] == ["p", 0.3, None, 1, 1e-20, 0]


def test_the_reader_imports_nothing_heavy():
    code = "import sys, geopool.tables; print({'pandas', 'jax', 'openpyxl'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
