"""What a search, a comparison, a sensitivity analysis or an evolution found, as a short table."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import xarray as xr

from geopool.analysis.cells import all_keys, unfinished
from geopool.analysis.compare import as_stopped
from geopool.analysis.listing import comparison_listing, value_listing, where
from geopool.analysis.measures import Estimates
from geopool.tables.printing import Listing, estimate, label, left_out

ROWS = 50

ALONG = "pareto"
"""The dimension along which the points of a search's front lie."""


def findings_listing(ds: xr.Dataset, most: int) -> Listing | None:
    """The table of a result that has one of its own, and still holds what that shows."""
    kind = ds.attrs["geopool_kind"]
    if kind == "tune" and "converged" in ds and (ALONG in ds.dims or "on_front" not in ds):
        return search_listing(ds, max(most, ROWS))
    if kind == "sensitivity" and "key" in ds.dims:
        return sensitivity_listing(ds, most)
    if (difference := ds if kind == "compare" else as_stopped(ds)) is not None:
        return comparison_listing(difference, most)
    if {"takeover_mean", "undecided_mean"} <= {*ds} and "kind" in ds.dims:
        return _takeovers(ds, most)
    return None


def sensitivity_listing(found: xr.Dataset, most: int) -> Listing:
    """The indices that `sensitivity` found, largest first, in at most `most` rows."""
    dims, rows = found.noise.dims, list[list[str]]()
    for place in islice(np.ndindex(found.noise.shape), most):
        cell = found.isel(dict(zip(dims, place, strict=True)))
        for rank, at in enumerate(np.argsort(-cell.total.values)):
            row = cell.isel(key=at)
            shares = [_share(row, "first_order"), _share(row, "total")]
            noise = [_share(row, "noise") * (rank == 0)] * bool(found.noise.any())
            rows.append([*(label(row[dim]) for dim in (*dims, "key")), *shares, *noise])
    about = found.attrs
    title = f"Shares of the variance of {about['measure']}{where(found)}"
    title += f" ({about['samples']:,} samples)"
    header = [*map(str, dims), "key", "first order", "total", *["noise"] * bool(found.noise.any())]
    notes = left_out(found.total.size - most)
    notes += [f"In brackets: {100 * about['level']:g}% intervals."]
    notes += ["Noise is the means' chance, and is left out of the rest."] * bool(found.noise.any())
    return Listing(title, header, rows[:most], [*notes, *unfinished(found).values()])


def _share(row: xr.Dataset, name: str) -> str:
    share, low, high = (row[name + end].item() for end in ("", "_low", "_high"))
    return f"{share:z.3f} ({low:z.3f} to {high:z.3f})"


def _takeovers(ds: xr.Dataset, most: int) -> Listing:
    """A row for each cell of an evolution, and a column for each kind."""
    kinds = [*map(str, ds["kind"].values)]
    names = [*(f"{kind}_takeover" for kind in kinds), "undecided"]
    listing = value_listing([Estimates(ds, name) for name in names], most)
    title = listing.title.replace("Values", "Share of the populations that each kind took over")
    return listing._replace(title=title, header=[*listing.header[: -len(names)], *kinds, names[-1]])


def search_listing(ds: xr.Dataset, most: int = ROWS) -> Listing:
    """Each cell's optimum with the range that ties with it, or its front, and the measures."""
    names, objectives = ds.attrs["parameters"].split(), ds.attrs["objective"].split()
    runs = " to ".join(f"{n:,}" for n in sorted({int(ds.runs_used.min()), int(ds.runs_used.max())}))
    title, header, rows, notes = (_fronts if objectives[1:] else _optima)(ds, names, most)
    title += where(ds) + f" (mean ± standard error of {runs} fresh runs)" * (runs != "1")
    notes += ["On a bound: if the parameter can go further, widen bounds."] * bool(
        ds.at_bound.any()
    )
    notes += ["Not converged: raise max_steps."] * (not ds.converged.all())
    return Listing(title, [*map(str, all_keys(ds, ds.converged.dims)), *header], rows, notes)


def _optima(ds: xr.Dataset, names: list[str], most: int) -> Listing:
    measures, rows = ds.attrs["measures"].split(), []
    for row, cell in islice(_cells(ds), most):
        for name in names:
            best, sem, low, high = (
                float(cell[f"{name}_{part}"]) for part in ("opt", "opt_sem", "low", "high")
            )
            error, ends = _rounded(sem, 2), (_rounded(low, 3), _rounded(high, 3))
            row += [f"{best:.15g}" + f" ± {error}" * (sem > 0), " to ".join(ends)]
        row += _estimates(cell, measures)
        rows.append([*row, "on a bound" if cell.converged and cell.at_bound else _ending(cell)])
    header = [*(x for name in names for x in (f"{name}_opt", "range")), *measures, "search"]
    notes = left_out(ds.converged.size - len(rows))
    notes += ["Range: the values that cannot be told from the best, at 95% confidence."]
    return Listing(f"Best {' and '.join(names)} by {ds.attrs['objective']}", header, rows, notes)


def _rounded(value: float, digits: int) -> str:
    """So many significant digits, with no exponent for a number in the hundreds or thousands.

    >>> [_rounded(x, 3) for x in (1000, 5.6234, 1.2345e-5)]
    ['1000', '5.62', '1.23e-05']
    """
    return f"{float(f'{value:.{digits}g}'):g}"


def _fronts(ds: xr.Dataset, names: list[str], most: int) -> Listing:
    columns, measures = [f"{name}_opt" for name in names], ds.attrs["measures"].split()[:2]
    points = (
        (row, cell.isel({ALONG: n}))
        for row, cell in _cells(ds)
        for n in np.flatnonzero(cell.on_front.notnull())
    )
    rows = []
    for row, point in islice(points, most):
        verdict = "front" if point.on_front else "tied" if point.tied else "beaten"
        values = [f"{float(point[column]):.15g}" for column in columns]
        rows.append([*row, *values, *_estimates(point, measures), verdict])
    notes = left_out(int(ds.on_front.count()) - len(rows))
    if (ds.on_front == 0).any():
        notes += [
            "Tied or beaten: dominated on the fresh runs, within chance or at 95% confidence."
        ]
    title = f"Pareto front of {' and '.join(ds.attrs['objective'].split())}"
    return Listing(title, [*columns, *measures, "check"], rows, notes)


def _cells(ds: xr.Dataset) -> Iterator[tuple[list[str], xr.Dataset]]:
    """Each cell, with the values of its keys."""
    dims = ds.converged.dims
    for place in np.ndindex(*ds.converged.shape):
        cell = ds.isel(dict(zip(dims, place, strict=True)))
        yield [label(cell[key].values[()]) for key in all_keys(ds, dims)], cell


def _estimates(cell: xr.Dataset, measures: Iterable[str]) -> list[str]:
    return [estimate(float(cell[name]), float(cell[f"{name}_sem"])) for name in measures]


def _ending(cell: xr.Dataset) -> str:
    return "converged" if cell.converged else "not converged"
