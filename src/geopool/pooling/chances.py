"""Chance hypotheses: what they predict, by the Principal Principle, and what trials say of them.

`chances` has a row per hypothesis and a column per outcome. For a coin it may be just the
biases, and the outcomes are then heads and tails, in that order.
"""

__lazy_modules__ = ["scipy.special"]

from collections.abc import Hashable
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import betaln

from geopool.errors import InputError
from geopool.keys import Key, Number
from geopool.pooling import checks, kernels
from geopool.pooling.arrays import Form, bare, labelled, line_up, match, yes_no
from geopool.pooling.conjugate import Beta

MAX_FLIPS = 20
"""The longest sequences that can be listed. There are about a million of them."""

MAX_CHANCES = 50_000_000
"""The most entries in a table of the chances of sequences."""

_FLIPS = Key("flips", None, Number(1, MAX_FLIPS, whole=True), "the length of the sequences")


def credence_and_chances(p: Any, chances: Any, dim: Hashable | None) -> tuple[Any, Any, Any, Form]:
    """The bare credence and chances, the chances with any labels, and the credence's form."""
    (p,), form = line_up([p], dim)
    p = checks.distributions("p", p)
    table = form.rows_in_order("chances", labelled(chances))
    values = bare(table)
    if values.ndim not in (1, 2) or len(values) != p.shape[-1]:
        raise InputError(
            f"chances needs a row for each of {p.shape[-1]} hypotheses, not shape {values.shape}"
        )
    check = checks.probabilities if values.ndim == 1 else checks.distributions
    return p, check("chances", values), table, form


def predict(p: Any, chances: Any, *, dim: Hashable | None = None) -> Any:
    """The probability of each outcome, Σ P(h)·chance, or of heads if the chances are biases.

    >>> float(predict([0.25, 0.75], [0.0, 0.5]))
    0.375
    """
    p, values, table, form = credence_and_chances(p, chances, dim)
    if values.ndim == 1:
        return form.dress_numbers(p @ values)
    return form.dress_outcomes(p @ values, table)


def observe(p: Any, chances: Any, counts: Any, *, dim: Hashable | None = None) -> Any:
    """The posterior after each outcome has come up so many times. Counts may be fractions.

    >>> observe([0.5, 0.5], [0.25, 0.75], [2, 0]).round(3).tolist()
    [0.1, 0.9]
    """
    p, values, table, form = credence_and_chances(p, chances, dim)
    counts = labelled(counts)
    if isinstance(counts, xr.DataArray) and counts.indexes:
        if not isinstance(table, xr.DataArray) or table.ndim < 2:
            raise InputError("the counts have names, and the outcomes have none: give a list")
        counts = match(table, counts.rename({counts.dims[0]: table.dims[-1]}))[1]
    values = yes_no(values)[:, ::-1] if values.ndim == 1 else values
    counts = checks.amounts("counts", counts)
    if counts.shape != values.shape[1:]:
        raise InputError(f"counts must be a list with one for each of {values.shape[1]} outcomes")
    result = kernels.compute(kernels.observed, p, values, counts)
    return form.dress(checks.possible(result, "the counts have probability 0 under p{where}"))


def sequence_chances(biases: Any, flips: int) -> xr.DataArray:
    """Each bias's chance of each sequence of flips, from HH…H to TT…T."""
    heads = _heads(flips)
    by_count = _chances_by_count(biases, flips)
    if len(by_count) * len(heads) > MAX_CHANCES:
        raise InputError(
            f"{len(by_count):,} biases and {len(heads):,} sequences make more than "
            f"{MAX_CHANCES:,} chances: use fewer flips"
        )
    return by_count.isel(heads=heads)


def sequences(p: Any, flips: int, biases: Any = None, *, dim: Hashable | None = None) -> Any:
    """The distribution over sequences of flips, from a `Beta` or from credences in `biases`.

    >>> sequences(Beta(1, 1), 2).round(3).to_series().to_dict()
    {'HH': 0.333, 'HT': 0.167, 'TH': 0.167, 'TT': 0.333}
    """
    heads = _heads(flips)
    if isinstance(p, Beta):
        a, b = p.parameters
        return np.exp(betaln(a + heads, b + flips - heads) - betaln(a, b))
    if biases is None:
        raise InputError("give the biases that p is over, or give a Beta")
    p, values, _, form = credence_and_chances(p, biases, dim)
    by_count = _chances_by_count(values, flips)
    return form.dress_outcomes(p @ by_count.values, by_count).isel(heads=heads)


def flips_like(pattern: str) -> xr.DataArray:
    """The event that the flips match a pattern of H, T and ?, which stands for either.

    >>> flips_like("?T").values.tolist()
    [False, True, False, True]
    """
    if not pattern or set(pattern) - set("HT?"):
        raise InputError(f"a pattern of flips is made of H, T and ?, but this is {pattern!r}")
    names = _heads(len(pattern))["sequence"]
    return names.str.match(pattern.replace("?", ".")).rename(None)


def _heads(flips: int) -> xr.DataArray:
    """The number of heads in each sequence."""
    names = np.array(["".join(flip) for flip in product("HT", repeat=_FLIPS.read(str(flips)))])
    return xr.DataArray(np.strings.count(names, "H"), {"sequence": names})


def _chances_by_count(biases: Any, flips: int) -> xr.DataArray:
    """Each bias's chance of any one sequence that has each number of heads."""
    values = checks.probabilities("biases", bare(biases))
    if values.ndim != 1:
        raise InputError("biases must be a list of numbers, one for each hypothesis")
    bias = biases if isinstance(biases, xr.DataArray) else xr.DataArray(values, {"bias": values})
    heads = xr.DataArray(np.arange(flips + 1), dims="heads")
    return (bias**heads * (1 - bias) ** (flips - heads)).rename(None)
