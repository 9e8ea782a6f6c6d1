"""Wide and long tables as forecasts."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from geopool.errors import InputError
from geopool.forecasts.answers import Answers, find_answers, find_truth
from geopool.forecasts.data import Forecasts
from geopool.forecasts.keys import READING, read_keys
from geopool.forecasts.names import first_of_each, named_column, positions, refuse_repeats
from geopool.tables import Table, read_table

ROUNDING = 0.005
"""How far each option may move a forecast's sum from 1, so that whole percentages are enough."""

MOST_ROUNDING = 0.05


class _Stated(NamedTuple):
    """The probabilities that the chosen forecasters gave, with the row and the author of each."""

    forecasters: np.ndarray
    row: np.ndarray
    forecaster: np.ndarray
    probability: np.ndarray


def read(source: str | PathLike[str] | pd.DataFrame, **keys: Any) -> Forecasts:
    """The forecasts of a file or a DataFrame. The keys are forecasters, ignore and percent."""
    if isinstance(source, pd.DataFrame):
        return from_table(_frame_as_table(source), **keys)
    if not isinstance(source, str | PathLike):
        raise InputError(f"forecasts must be a file or a DataFrame, not a {type(source).__name__}")
    return from_table(read_table(source), **keys)


def from_table(table: Table, **keys: Any) -> Forecasts:
    """The forecasts of a table, which is long if it has a column `forecaster`, or else wide."""
    settings = read_keys(READING, keys)
    is_long = table.has("forecaster")
    place = _question_column(table, is_long)
    question, questions = named_column(table, place, "question")
    answers = find_answers(table, question, table.text("option") if table.has("option") else None)
    stated = (_long if is_long else _wide)(table, place, answers, settings)
    if not len(stated.row):
        raise InputError(f"{table.source} has no forecasts")
    answer, forecaster = answers.of_row[stated.row], stated.forecaster
    plain = (answers.options == "")[answer]
    probability = stated.probability
    if not plain.all():
        probability = probability / _sums(table, question, stated, plain, is_long)
    return Forecasts(
        table.columns[place] or "question",
        questions,
        stated.forecasters,
        answers.first,
        answers.options,
        find_truth(table, question, answers),
        np.concatenate([answer, answer[plain] - 1]),
        np.concatenate([forecaster, forecaster[plain]]),
        np.concatenate([probability, 1 - probability[plain]]),
    )


def _frame_as_table(frame: pd.DataFrame) -> Table:
    """A DataFrame, whose index is a column unless it only numbers the rows."""
    unnamed = not any(frame.index.names) and pd.api.types.is_integer_dtype(frame.index)
    frame = frame.reset_index(drop=unnamed)
    if frame.empty:
        raise InputError("the DataFrame has no forecasts")
    return Table.from_columns("the DataFrame", frame.astype(object).where(frame.notna(), None))


def _other_columns(table: Table, names: Sequence[str]) -> list[int]:
    taken = {table.place(name) for name in names if table.has(name)}
    return [place for place in range(len(table.columns)) if place not in taken]


def _question_column(table: Table, is_long: bool) -> int:
    """The column `question`, or else the first that has no other job."""
    if table.has("question"):
        return table.place("question")
    jobs = ["option", "outcome", *["forecaster", "probability"] * is_long]
    for place in _other_columns(table, jobs)[:1]:
        numbers = pd.to_numeric(pd.Series(table.cells[:50, place]).str.replace(",", "."), "coerce")
        if not (numbers.between(0, 1).any() and (numbers.dropna() % 1 > 0).any()):
            return place
    raise InputError(f"{table.source} needs a first column of questions, or one named question")


def _chosen(names: np.ndarray, settings: dict[str, Any]) -> list[int]:
    """The positions of the forecasters to pool, in the order that they were asked for."""
    wanted = settings["forecasters"]
    chosen = range(len(names)) if wanted is None else positions(wanted, names)
    if len(set(chosen)) < len(chosen):
        raise InputError("forecasters lists someone more than once")
    ignored = set(positions(settings["ignore"] or (), names))
    return [place for place in chosen if place not in ignored]


def _wide(table: Table, question: int, answers: Answers, settings: dict[str, Any]) -> _Stated:
    what = "question and option" if table.has("option") else "question"
    refuse_repeats(table, question, answers.of_row, what)
    others = _other_columns(table, [table.columns[question], "option", "outcome", ""])
    names = np.array(table.columns, object)
    places = np.array(others, int)[_chosen(names[others], settings)]
    values = np.empty((len(table), len(places)))
    for column, place in enumerate(places):
        advice = f". If this column is no forecaster, ignore=[{names[place]}] leaves it out"
        values[:, column] = _probabilities(table, place, settings["percent"], advice)
    row, forecaster = np.nonzero(~np.isnan(values))
    return _Stated(names[places], row, forecaster, values[row, forecaster])


def _long(table: Table, question: int, answers: Answers, settings: dict[str, Any]) -> _Stated:
    author, names = named_column(table, table.place("forecaster"), "forecaster")
    what = "question, option and forecaster" if table.has("option") else "question and forecaster"
    refuse_repeats(table, question, answers.of_row * len(names) + author, what)
    chosen = _chosen(names, settings)
    renumbered = np.full(len(names), -1)
    renumbered[chosen] = range(len(chosen))
    values = _probabilities(table, table.place("probability"), settings["percent"])
    row = np.flatnonzero(~np.isnan(values) & (renumbered[author] >= 0))
    return _Stated(names[chosen], row, renumbered[author[row]], values[row])


def _probabilities(table: Table, place: int, percent: bool, advice: str = "") -> np.ndarray:
    """A column, with NaN for a missing forecast. An error ends with the advice."""
    try:
        values = table.block([place])[:, 0]
    except InputError as error:
        raise InputError(f"{error}{advice}") from None
    if percent:
        signed = [cell.endswith("%") for cell in table.cells[:, place]]
        values = np.where(signed, values, values / 100)
    for row in np.flatnonzero((values < 0) | (values > 1))[:1]:
        if not percent and 1 < values[row] <= 100:
            advice += ". If all the numbers are percentages, set percent=true"
        problem = f"{table.cells[row, place]} is not a probability from 0 to 1{advice}"
        raise table.error(row, place, problem)
    return values


def _sums(
    table: Table, question: np.ndarray, stated: _Stated, plain: np.ndarray, is_long: bool
) -> np.ndarray:
    """The sum over options of each probability's forecast, once it is known to be near 1."""
    forecast, _ = pd.factorize(question[stated.row] * len(stated.forecasters) + stated.forecaster)
    firsts = first_of_each(forecast)
    sums = np.where(plain[firsts], 1, np.bincount(forecast, stated.probability))
    allowed = np.minimum(ROUNDING * np.bincount(forecast), MOST_ROUNDING) + 1e-9
    for wrong in np.flatnonzero(abs(sums - 1) > allowed)[:1]:
        first = int(firsts[wrong])
        name = stated.forecasters[int(stated.forecaster[first])]
        problem = f"{name}'s probabilities for this question sum to {sums[wrong]:g}, not to 1"
        raise table.error(stated.row[first], "probability" if is_long else name, problem)
    return sums[forecast]
