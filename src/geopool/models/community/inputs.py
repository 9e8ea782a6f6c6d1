"""The tables that a community may be given: recorded flips, chances and priors."""

import hashlib
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from geopool.errors import InputError
from geopool.keys import Named, is_table
from geopool.tables import Matrix, read_matrix

SUM_TOLERANCE = 2e-3
"""How far from 1 a row of probabilities may sum, so that three decimal places are enough."""


def load_matrix(key: str, given: Any, labelled: bool = False) -> Named:
    """A table from a file or from an array, with a `Matrix` as its value."""
    if is_table(given):
        try:
            matrix = Matrix(np.atleast_2d(np.array(given, float)), None)
        except ValueError:
            raise InputError(f"{key} must be rows of numbers, all of one length") from None
        if matrix.values.ndim > 2:
            raise InputError(f"{key} must have rows and columns, not shape {matrix.values.shape}")
        label, source = "", matrix.values.tolist()
    elif isinstance(given, str | PathLike):
        matrix = read_matrix(given, labelled)
        label, source = Path(given).name, str(Path(given).resolve())
    else:
        raise InputError(f"{key} must be a file or a table of numbers, not {given!r}")
    content = repr((matrix.values.shape, matrix.labels)).encode() + matrix.values.tobytes()
    digest = hashlib.sha256(content).hexdigest()
    return Named(label or f"table-{digest[:6]}", source, matrix, digest)


def read_flips(given: Any) -> Named:
    """Recorded outcomes: a row per round and a column per agent."""
    return load_matrix("flips", given)


def recorded_outcomes(flips: Named, outcomes: int) -> np.ndarray:
    """The recorded flips as whole numbers, once they are known to be outcomes."""
    values = flips.value.values
    for row, column in np.argwhere(~np.isin(values, np.arange(outcomes)))[:1]:
        allowed = "0 or 1" if outcomes == 2 else f"0 to {outcomes - 1}"
        raise InputError(
            f"flips has {values[row, column]:g} in row {row + 1}, column {column + 1}: "
            f"an outcome must be {allowed}"
        )
    return np.asarray(values, np.uint8)


def read_chances(given: Any) -> Named | str:
    """A finite experiment: a row per hypothesis and a column per outcome."""
    if isinstance(given, str) and given in ("coin", "die"):
        return given
    table = load_matrix("chances", given, labelled=True)
    _require_probabilities("chances", table.value.values)
    if min(table.value.values.shape) < 2 or table.value.values.shape[1] > 256:
        raise InputError("chances needs at least 2 hypotheses, and from 2 to 256 outcomes")
    if (labels := table.value.labels) and len(set(labels)) < len(labels):
        raise InputError("chances gives two hypotheses the same name")
    return table


def experiment(chances: Named | str, hypotheses: int) -> tuple[np.ndarray, np.ndarray]:
    """The chances by hypothesis and outcome, and the hypotheses' names."""
    if isinstance(chances, Named):
        values, labels = chances.value
        names = labels or [str(row) for row in range(len(values))]
        return values / values.sum(axis=1, keepdims=True), np.array(names, object)
    if chances == "die":
        loaded = np.where(np.eye(6), 0.5, 0.1)
        names = ["fair", *(f"loaded{face}" for face in range(1, 7))]
        return np.vstack([np.full(6, 1 / 6), loaded]), np.array(names, object)
    biases = np.arange(hypotheses) / (hypotheses - 1)
    return np.stack([biases[::-1], biases], axis=1), biases


def read_prior(given: Any) -> Named | str:
    """A prior: a column per hypothesis, in one row or in a row per agent."""
    if isinstance(given, str) and given in ("beta", "random"):
        return given
    table = load_matrix("prior", given)
    _require_probabilities("prior", table.value.values)
    return table


def _require_probabilities(key: str, values: np.ndarray) -> None:
    for row, column in np.argwhere(~((values >= 0) & (values <= 1)))[:1]:
        raise InputError(
            f"{key} has {values[row, column]:g} in row {row + 1}, column {column + 1}: "
            "a probability must be from 0 to 1"
        )
    for (row,) in np.argwhere(abs(values.sum(axis=1) - 1) > SUM_TOLERANCE)[:1]:
        raise InputError(f"row {row + 1} of {key} sums to {values[row].sum():g}, not to 1")
