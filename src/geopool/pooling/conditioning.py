"""Learning: Bayes' rule, conditioning on an event, and Jeffrey conditioning."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from geopool.errors import InputError, unknown
from geopool.pooling import checks, kernels
from geopool.pooling.arrays import bare, labelled, line_up, match, yes_no
from geopool.pooling.chances import credence_and_chances
from geopool.pooling.checks import marks


def update(p: Any, likelihood: Any, *, dim: Hashable | None = None) -> Any:
    """Bayes' rule: ∝ P·L, for the likelihood L of the evidence under each hypothesis.

    >>> update([0.5, 0.5], [0.2, 0.6]).round(3).tolist()
    [0.25, 0.75]
    """
    (p, likelihood), form = line_up([p, likelihood], dim)
    p, likelihood = checks.distributions("p", p), checks.amounts("likelihood", likelihood)
    result = kernels.compute(kernels.updated, p, likelihood)
    problem = "the evidence has probability 0{where}, so conditioning on it is undefined"
    return form.dress(checks.possible(result, problem))


def condition(p: Any, event: Any, *, dim: Hashable | None = None) -> Any:
    """P given an event: True or False for each state, or the labels of the states in it.

    >>> condition([0.2, 0.2, 0.6], [False, True, True]).round(3).tolist()
    [0.0, 0.25, 0.75]
    """
    return update(p, marks(p, event, dim), dim=dim)


def jeffrey(p: Any, partition: Any, new: Any, *, dim: Hashable | None = None) -> Any:
    """Jeffrey conditioning: Σ new(E)·P(- | E) over the cells E of a partition.

    If `new` is a dict from cells to their new probabilities, `partition` names each state's cell.
    If it is a distribution, `partition` has a row per hypothesis with its chance of each cell.
    If it is one number, `partition` is an event, or each hypothesis's chance of one.

    >>> jeffrey([0.2, 0.2, 0.6], ["a", "b", "b"], {"a": 0.6, "b": 0.4}).round(3).tolist()
    [0.6, 0.1, 0.3]
    >>> jeffrey([0.2, 0.2, 0.6], [True, False, False], 0.6).round(3).tolist()
    [0.6, 0.1, 0.3]
    """
    if isinstance(new, Mapping) and np.ndim(partition) < 2:
        partition, new = _membership(labelled(partition), list(new)), list(new.values())
    p, chances, table, form = credence_and_chances(p, partition, dim)
    new = labelled(new)
    if isinstance(new, xr.DataArray) and new.ndim == 1 and isinstance(table, xr.DataArray):
        new = match(table, new.rename({new.dims[0]: table.dims[-1]}))[1]
    new = bare(new)
    if chances.ndim == 1 and new.ndim == 0:
        chances, new = yes_no(chances), yes_no(new)
    if chances.ndim != 2 or new.shape != chances.shape[1:]:
        raise InputError("new must have one probability for each cell of the partition")
    new = checks.distributions("new", new)
    old = p @ chances
    new = new.reshape(*[1] * (old.ndim - 1), -1)
    problem = "new gives {value} to the cell{where}, which has probability 0 under p"
    checks.require((old == 0) * new, np.logical_not, problem)
    # Jeffrey's rule is Bayes' with a likelihood of new(E)/P(E) on each cell.
    ratios = new / (old + (old == 0))
    return form.dress(kernels.compute(kernels.updated, p, ratios @ chances.T))


def _membership(cells: Any, names: list[Any]) -> Any:
    """A row per state, with a 1 in the column of its cell."""
    columns = {name: column for column, name in enumerate(names)}
    listed = np.asarray(cells, object).ravel().tolist()
    for cell in listed:
        if cell not in columns:
            raise unknown("cell", cell, map(str, names))
    rows = np.equal.outer([columns[cell] for cell in listed], range(len(names)))
    if isinstance(cells, xr.DataArray):
        return cells.expand_dims(cell=len(names), axis=-1).copy(data=rows)
    return rows
