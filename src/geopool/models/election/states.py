"""From a table of forecasts or polls to each state's votes and lead."""

__lazy_modules__ = ["geopool.forecasts", "geopool.forecasts.headings", "geopool.pooling.kernels"]

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri_exp

from geopool.errors import InputError, unknown
from geopool.forecasts import from_table
from geopool.forecasts.headings import Doubt, of_forecasts
from geopool.keys import Number
from geopool.models.columns import column, row_names
from geopool.pooling.kernels import compute
from geopool.rules import multiplicative
from geopool.rules.rule import pool
from geopool.tables import Table, name_key

MAX_VOTES = 100_000
MAX_SIZE = 2_000_000
"""The most states times votes, which the exact method's time and memory grow with."""

_NOT_FORECASTS = ("state", "votes", "outcome", "result", "winner", "won", "actual")
_NAME_THEM = "name the columns of chances with forecasters=[...]"
_votes = Number(0, MAX_VOTES, whole=True)


class States(NamedTuple):
    """Each state is won with chance Φ(margin/error). A certain one has an infinite margin."""

    names: np.ndarray
    votes: np.ndarray
    margin: np.ndarray
    error: np.ndarray


def is_polls(table: Table) -> bool:
    """Whether the table has a row per poll, and not per state."""
    return table.has("margin") or table.has("error")


def forecasters_of(table: Table, named: Sequence[str] | None) -> list[str]:
    """The columns of chances: those named, or else every column of numbers with no other use."""
    table.place("votes")  # Votes under another name would be taken for a faulty forecast.
    if named:
        return [table.columns[place] for place in dict.fromkeys(map(table.place, named))]
    free = [place for place, x in enumerate(table.columns) if name_key(x) not in _NOT_FORECASTS]
    held = of_forecasts(table, free) & ~np.isnan(table.parse(table.codes[:, free])).all(axis=0)
    if not held.any():
        raise InputError(f"{table.source} needs a column of chances, or polls' margin and error")
    names = [table.columns[place] for place in np.array(free)[held]]
    _chances(table, names)
    return names


def from_forecasts(
    table: Table, forecast: str, forecasters: Sequence[str] | None, clip: float, alpha: float
) -> States:
    """The states as one forecaster sees them, or as a pool of the forecasters does."""
    names, votes = row_names(table, "state"), _checked(table, column(table, "votes", _votes))
    if table.has(forecast):
        if name_key(forecast) in ("state", "votes"):
            raise InputError(f"forecast={forecast} is no column of chances")
        chances = _chances(table, [forecast])[0]
        for row in np.flatnonzero(np.isnan(chances))[:1]:
            raise table.error(row, forecast, "must be a chance, not blank")
        win, lose = _logs(chances, clip)
    elif forecast in pool.rules:
        win, lose = _pooled(table, forecast, forecasters, clip, alpha)
    else:
        raise unknown("forecast", forecast, [*forecasters_of(table, forecasters), *pool.rules])
    # The smaller chance is the one that has all its digits.
    margin = np.sign(lose - win) * ndtri_exp(np.minimum(win, lose))
    return States(names, votes, margin, np.ones(len(table)))


def from_polls(table: Table) -> States:
    """Wang's median method: the median margin, with the median error over √(number of polls)."""
    labels = row_names(table, "state", repeats=True)
    margins = _points(table, "margin", Number(-100, 100))
    errors = _points(table, "error", Number(1e-6, 100))
    votes = column(table, "votes", _votes, blanks=True)
    polls: dict[str, list[int]] = {}
    for row, name in enumerate(labels):
        polls.setdefault(name, []).append(row)
    states = []
    for name, rows in polls.items():
        stated = [row for row in rows if not np.isnan(votes[row])]
        if not stated:
            raise table.error(rows[0], "votes", f"{name} needs its votes on at least one row")
        for row in stated:
            if votes[row] != (first := votes[stated[0]]):
                raise table.error(row, "votes", f"{name} has {first:g} votes on an earlier row")
        error = np.median(errors[rows]) / np.sqrt(len(rows))
        states.append((first, np.median(margins[rows]), error))
    counts, margin, error = np.array(states).T
    return States(np.array(list(polls), object), _checked(table, counts), margin, error)


def _checked(table: Table, votes: np.ndarray) -> np.ndarray:
    total = int(votes.sum())
    if not 0 < total <= min(MAX_VOTES, MAX_SIZE / len(votes)):
        raise InputError(
            f"{table.source} has {total:,} votes in {len(votes):,} states: the votes must total "
            f"from 1 to {MAX_VOTES:,}, and states × votes may be at most {MAX_SIZE:,}"
        )
    return votes.astype(int)


def _points(table: Table, name: str, allowed: Number) -> np.ndarray:
    """A column in percentage points, in which 3% is 3 and not 0.03."""
    scale = [100 if cell.endswith("%") else 1 for cell in table.text(name)]
    return column(table, name, allowed, scale=np.array(scale))


def _chances(table: Table, names: list[str], trusted: bool = True) -> np.ndarray:
    """These columns by [forecaster, state]. Unless `trusted`, no outcome or average may be one."""
    own = set(map(table.place, names))
    others = [name for place, name in enumerate(table.columns) if place not in own]
    try:
        read = from_table(
            table, question="row", ignore=others, forecasters=names if trusted else None
        )
    except Doubt as doubt:
        raise InputError(f"{doubt.cause}. If it holds no forecast, {_NAME_THEM}") from None
    for name in [name for name in names if not trusted and name not in read.forecasters][:1]:
        raise InputError(f"{table.source}: the column {name} sums up the others: {_NAME_THEM}")
    chances = np.full((len(names), len(read.options)), np.nan)
    chances[read.forecaster, read.answer] = read.probability
    return chances[:, read.shown]


def _logs(chances: np.ndarray, clip: float) -> np.ndarray:
    """The logarithms of the chances to win and to lose, along a new leading axis."""
    with np.errstate(divide="ignore"):
        return np.log(np.clip([chances, 1 - chances], clip, 1 - clip))


def _pooled(
    table: Table, rule: str, forecasters: Sequence[str] | None, clip: float, alpha: float
) -> np.ndarray:
    """`_logs` of the pool, in which a forecaster has no say on a state that it left blank."""
    names = forecasters_of(table, forecasters)
    chances = _chances(table, names, trusted=bool(forecasters))
    heard = ~np.isnan(chances)
    for row in np.flatnonzero(~heard.any(axis=0))[:1]:
        raise table.error(row, names[0], "no forecaster gives this state a chance")

    log_p = _logs(np.nan_to_num(chances), clip).swapaxes(0, 1)
    pooled = compute(pool.rules[rule], log_p, 1.0 * heard, *[alpha] * (rule == multiplicative.name))
    for row in np.flatnonzero(np.isneginf(pooled).all(axis=0))[:1]:
        raise table.error(
            row,
            names[np.nanargmin(chances[:, row])],
            f"forecast={rule} cannot pool this 0 with another's 1: set clip, such as clip=0.001",
        )
    return pooled
