"""Proper scores of ordinary probabilities. Lower is better.

The truth is the position of the true hypothesis, or its label if `p` has labels.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from geopool import rules
from geopool.errors import InputError
from geopool.pooling import checks, kernels
from geopool.pooling.arrays import bare, labelled, line_up
from geopool.pooling.checks import positions, states


def brier(p: Any, truth: Any, *, dim: Hashable | None = None) -> Any:
    """Σ(p - [true])² over all hypotheses, from 0 to 2. For one event that is 2·(p - outcome)².

    >>> float(brier([0.25, 0.75], 1))
    0.125
    """
    return _score(rules.brier, p, truth, dim)


def log_score(p: Any, truth: Any, *, dim: Hashable | None = None) -> Any:
    """-ln p of the truth, which is infinite if the truth was ruled out.

    >>> float(log_score([1.0, 0.0], 1))
    inf
    """
    return _score(rules.log_score, p, truth, dim)


def rps(p: Any, truth: Any, *, dim: Hashable | None = None) -> Any:
    """The ranked probability score of ordered hypotheses, from 0 to 1.

    >>> float(rps([0.5, 0.5, 0.0], 2))
    0.625
    """
    return _score(rules.rps, p, truth, dim)


def _score(rule: rules.Rule, p: Any, truth: Any, dim: Hashable | None) -> Any:
    (values,), form = line_up([p], dim)
    size = checks.distributions("p", values).shape[-1]
    if size < 2:
        raise InputError("a score needs two or more hypotheses: for one event, give yes_no(p)")
    truth = labelled(truth)
    labels = states(p, dim)
    places = bare(truth) if labels is None else positions(labels, truth)
    problem = f"truth must be a position from 0 to {size - 1}, not {{value}}"
    checks.require(places, lambda x: np.isin(x, range(size)), problem)
    marks = places[..., None] == np.arange(size).reshape(*[1] * places.ndim, -1)
    if isinstance(truth, xr.DataArray) and form.labelled is not None:
        marks = xr.DataArray(marks, truth.coords, [*truth.dims, form.labelled.dims[-1]])
    (values, marks), form = line_up([p, marks], dim)
    values = checks.distributions("p", values)
    return form.dress_numbers(kernels.compute(kernels.scored, rule, values, marks, static=1))
