"""Which sampled keys matter most: Sobol' indices, from a sweep with `design=saltelli`."""

__lazy_modules__ = ["scipy.stats"]

import json
from typing import Any

import numpy as np
import xarray as xr
from scipy.stats import bootstrap, sobol_indices

from geopool.analysis.cells import Result, opened, picked, select, unfinished
from geopool.analysis.groups import Groups
from geopool.analysis.measures import MEASURE, Estimates, find_measure, refuse_large
from geopool.errors import InputError
from geopool.intervals import LEVEL
from geopool.sweeps.design import POINT
from geopool.sweeps.sampling import saltelli_parts, spans_in

KEYS = (MEASURE, LEVEL)

MAX_CELLS = 5_000_000
FEWEST_SAMPLES = 16
RESAMPLES = 999

INDICES = {
    "first_order": "the share of the variance that the key causes alone",
    "total": "the share of the variance in which the key has any part",
}


def sensitivity(
    result: Result, measure: str | None = None, *, level: float | None = None, **where: Any
) -> xr.Dataset:
    """How much of a measure's variance each sampled key causes, along any other dimensions.

    `first_order` and `total` lie along `key`, and each has a bootstrap interval, from `_low` to
    `_high`. They are shares of the variance of the measure's expectation. `noise` is the share of
    the variance of the cells' means that is only chance, and that has been taken out.

    >>> from geopool import sweep
    >>> def line(x=0.0, y=0.0):
    ...     return {"height": x + 3 * y}
    >>> ds = sweep(model=line, samples=512, design="saltelli", x="0..1:uniform", y="0..1:uniform")
    >>> sensitivity(ds).total.round(2).values.tolist()
    [0.1, 0.9]
    """
    level = LEVEL.read(level)
    with opened(result) as whole:
        chosen = find_measure(select(whole, where, [key.name for key in KEYS]), measure)
        keys = _sampled_keys(chosen)
        refuse_large(chosen, MAX_CELLS, "a sensitivity analysis")
        mean = chosen.mean.transpose(..., POINT).compute()
        sem = xr.zeros_like(mean) if chosen.sem is None else chosen.sem.transpose(*mean.dims)
        if not (np.isfinite(mean).all() and np.isfinite(sem).all()):
            raise InputError(f"{chosen.name} has no finite mean and error at some points")
        values = np.stack([mean, sem**2], dtype=float).reshape(2, -1, mean.sizes[POINT])
        ignored = {name: x for name, x in Groups(chosen, []).ignored.items() if name in keys}
    estimates = _with_intervals(values, len(keys), level)

    cells = mean.isel({POINT: 0}).drop_vars([POINT, *keys])
    found = xr.Dataset(coords={**cells.coords, "key": keys})
    for end, rows in zip(("", "_low", "_high"), estimates, strict=True):
        *indices, noise = np.split(rows.reshape(*cells.shape, -1), [len(keys), 2 * len(keys)], -1)
        for (name, about), index in zip(INDICES.items(), indices, strict=True):
            for key, idle in ignored.items():
                index[idle.set_dims(cells.sizes).values, keys.index(key)] = 0
            found[name + end] = (*cells.dims, "key"), index, {"long_name": about}
        found["noise" + end] = cells.dims, noise[..., 0]
    return found.assign_attrs(
        chosen.record("sensitivity") | unfinished(chosen.ds),
        measure=f"the difference in {whole.attrs['measure']}"
        if chosen.is_difference
        else chosen.name,
        measures=" ".join(reversed(INDICES)),
        picked=picked(chosen.ds),
        level=level,
        samples=mean.sizes[POINT] // (len(keys) + 2),
    )


def _sampled_keys(measure: Estimates) -> list[str]:
    """The keys of a whole Saltelli design, in its order, or an error that says what is lacking."""
    ds, recipe = measure.ds, json.loads(measure.ds.attrs["config"])
    keys = [*spans_in(recipe)]
    if not keys or recipe["design"] != "saltelli":
        has = f"has design={recipe['design']}" if keys else "is not sampled"
        raise InputError(
            f"sensitivity needs a sweep like design=saltelli samples=256 c=0..1:uniform: this {has}"
        )
    if recipe["samples"] < FEWEST_SAMPLES:
        raise InputError(f"sensitivity needs at least samples={FEWEST_SAMPLES}")
    points = np.arange(recipe["samples"] * (len(keys) + 2))
    if POINT not in measure.sizes or not np.array_equal(ds[POINT], points):
        raise InputError(f"sensitivity needs every point: pick no values of {', '.join(keys)}")
    if measure.method == "one run":
        raise InputError("sensitivity needs runs=2 or more, to tell noise from the keys' effects")
    if ds.attrs.get("cycle", 1) > 1:
        raise InputError("sensitivity cannot tell noise where truths come in turn: draw them")
    return keys


def _with_intervals(values: np.ndarray, keys: int, level: float) -> list[np.ndarray]:
    """The estimates, and the ends of their intervals. A sample's points are resampled together."""
    a, b, mixed = saltelli_parts(values, keys)

    def statistic(samples: np.ndarray) -> np.ndarray:
        return _indices(*(part.take(samples, axis=-1) for part in (a, b, mixed)))

    samples = np.arange(a.shape[-1])
    options: dict[str, Any] = {"method": "percentile", "vectorized": False, "batch": 1, "rng": 0}
    found = bootstrap(
        [samples], statistic, n_resamples=RESAMPLES, confidence_level=level, **options
    )
    return [statistic(samples), *found.confidence_interval]


def _indices(a: np.ndarray, b: np.ndarray, mixed: np.ndarray) -> np.ndarray:
    """By cell: each key's first-order index, then each one's total index, and then the noise.

    Each argument holds means and their squared errors. Every point has draws of its own, so noise
    adds to the whole variance and to each total effect, but not to a first-order effect.
    """
    # SciPy squeezes its results, and then fails if they are scalars: so the first cell comes twice.
    twice = np.arange(-1, a.shape[1]).clip(0)
    means = {"f_A": a[0, twice], "f_B": b[0, twice], "f_AB": mixed[:, 0].take(twice, axis=1)}
    found = sobol_indices(func=means, n=a.shape[-1])
    first, total = (x.reshape(len(twice), -1)[1:] for x in (found.first_order, found.total_order))
    variance = np.var([a[0], b[0]], axis=(0, -1))[:, None]
    variance = np.where(variance > 0, variance, np.inf)
    noise = (a[1] + b[1]).mean(axis=-1)[:, None] / 2 / variance
    in_total = (a[1] + mixed[:, 1]).mean(axis=-1).T / 2 / variance
    # Where noise is all there is, the indices say nothing, and their intervals show it.
    rest = np.maximum(1 - noise, 1e-3)
    return np.hstack([first / rest, (total - in_total) / rest, np.minimum(noise, 1)])
