"""The answers of each question, and which of them came true."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from geopool.errors import InputError
from geopool.forecasts.names import first_of_each, numbered
from geopool.tables import Table
from geopool.tables.numerals import MISSING

_YES_NO = {"yes": 1, "y": 1, "true": 1, "no": 0, "n": 0, "false": 0}
_OPEN, _OTHER = -1, -2


class Answers(NamedTuple):
    """Every question's answers, laid end to end."""

    first: np.ndarray
    options: np.ndarray
    of_row: np.ndarray
    """The answer that each row of the table is about: its option, or else yes."""


def find_answers(table: Table, question: np.ndarray, options: np.ndarray | None) -> Answers:
    """The answers that a table lists, in its order. A row with no option is about yes or no."""
    if options is None:
        first = 2 * np.arange(question.max() + 2)
        return Answers(first, np.full(first[-1], "", object), 2 * question + 1)
    plain = options == ""
    is_plain = plain[first_of_each(question)]
    for row in np.flatnonzero(plain != is_plain[question])[:1]:
        raise table.error(row, "option", "give an option in all of a question's rows, or in none")
    option, names = numbered(options)
    listed, _ = pd.factorize(question * len(names) + option)
    rows = first_of_each(listed)
    sizes = np.bincount(question[rows]) + is_plain
    first = np.concatenate([[0], np.cumsum(sizes)])
    slots = pd.Series(rows).groupby(question[rows]).cumcount().to_numpy()
    answer = first[question[rows]] + slots + plain[rows]
    labels = np.full(first[-1], "", object)
    labels[answer] = options[rows]
    return Answers(first, labels, answer[listed])


def find_truth(table: Table, question: np.ndarray, answers: Answers) -> np.ndarray:
    """Each question's true answer, or -1. The outcome of options names the winner, or marks it."""
    truth = np.full(len(answers.first) - 1, -1)
    if not table.has("outcome"):
        return truth
    codes, words = pd.factorize(table.text("outcome"))
    marks = np.array([_mark(word) for word in words])[codes]
    plain = (answers.options == "")[answers.of_row]
    rows = np.flatnonzero(plain & (marks != _OPEN))
    _require_marks(table, rows, marks)
    _settle(table, truth, question, rows, answers.of_row[rows] - 1 + marks[rows])

    rows = np.flatnonzero(~plain & (marks != _OPEN))
    readings, errors = [], []
    for read in (_named, _marked):
        try:
            readings.append(read(table, truth.copy(), question, answers, rows, marks))
        except InputError as error:
            errors.append(error)
    if not readings:
        raise errors[int((marks[rows] != _OTHER).all())]
    for row in rows[(readings[0] != readings[-1])[question[rows]]][:1]:
        problem = "this may name the winning option or mark its own: write true or false"
        raise table.error(row, "outcome", problem)
    return readings[0]


def _mark(word: str) -> int:
    """1 or 0 for a yes or a no, however it is written."""
    if word.lower() in MISSING:
        return _OPEN
    number = word.replace(",", ".")
    number = number.rstrip("0").rstrip(".") if "." in number else number
    return (_YES_NO | {"1": 1, "100%": 1, "0": 0, "0%": 0}).get(number.lower(), _OTHER)


def _require_marks(table: Table, rows: np.ndarray, marks: np.ndarray) -> None:
    for row in rows[marks[rows] == _OTHER][:1]:
        problem = "is no outcome: write 1 or 0, or leave it blank if the question is open"
        raise table.error(row, "outcome", f"{table.text('outcome')[row][:40]!r} {problem}")


def _settle(
    table: Table, truth: np.ndarray, question: np.ndarray, rows: np.ndarray, winners: np.ndarray
) -> np.ndarray:
    """Record the winner that each of these rows gives, which must be one for each question."""
    settled, first = np.unique(question[rows], return_index=True)
    truth[settled] = winners[first]
    differs = truth.take(question[rows]) != winners
    for row in rows[differs][:1].tolist():
        earlier = table.rows[rows[np.argmax(question[rows] == question[row])]]
        raise table.error(row, "outcome", f"row {earlier} gives this question another outcome")
    return truth


def _named(
    table: Table,
    truth: np.ndarray,
    question: np.ndarray,
    answers: Answers,
    rows: np.ndarray,
    _marks: np.ndarray,
) -> np.ndarray:
    """The truth, if each outcome is the name of an option."""
    if not len(rows):
        return truth
    listed = np.flatnonzero(answers.options != "")
    codes, names = numbered(np.concatenate([answers.options[listed], table.text("outcome")[rows]]))
    owners = np.concatenate([np.searchsorted(answers.first, listed, "right") - 1, question[rows]])
    known, wanted = np.split(owners * len(names) + codes, [len(listed)])
    found = pd.Index(known).get_indexer(pd.Index(wanted))
    for row in rows[found < 0][:1]:
        problem = "is none of this question's options: correct it, or add it with probability 0"
        raise table.error(row, "outcome", f"{table.text('outcome')[row][:40]!r} {problem}")
    return _settle(table, truth, question, rows, listed[found])


def _marked(
    table: Table,
    truth: np.ndarray,
    question: np.ndarray,
    answers: Answers,
    rows: np.ndarray,
    marks: np.ndarray,
) -> np.ndarray:
    """The truth, if each outcome says whether its own row's option came true."""
    _require_marks(table, rows, marks)
    won, lost = rows[marks[rows] == 1], rows[marks[rows] == 0]
    _settle(table, truth, question, won, answers.of_row[won])
    for row in lost[truth[question[lost]] == answers.of_row[lost]][:1]:
        raise table.error(row, "outcome", "another row says that this option came true")
    for row in lost[truth[question[lost]] < 0][:1]:
        problem = "no option of this question is marked 1: mark one, or leave them all blank"
        raise table.error(row, "outcome", problem)
    return truth
