"""A search's result as a short table of text."""

import numpy as np
import xarray as xr

from geopool.tables.printing import Listing, estimate, label

ROWS = 50


def search_listing(ds: xr.Dataset, most: int = ROWS) -> Listing:
    """A row for each cell: its optimum, the range that ties with it, and its measures."""
    names, measures = ds.attrs["parameters"].split(), ds.attrs["measures"].split()
    axes = [str(dim) for dim in ds.converged.dims]
    rows = []
    for flat in range(min(ds.converged.size, most)):
        place = np.unravel_index(flat, (*ds.converged.shape, 1))
        cell = ds.isel(dict(zip(axes, place, strict=False)))
        row = [label(cell[axis].values[()]) for axis in axes]
        for name in names:
            best, sem, low, high = (
                float(cell[f"{name}_{part}"]) for part in ("opt", "opt_sem", "low", "high")
            )
            row += [f"{best:.3g}" + f" ± {sem:.2g}" * (sem > 0), f"{low:.3g} to {high:.3g}"]
        row += [estimate(float(cell[m]), float(cell[f"{m}_sem"])) for m in measures]
        rows.append([*row, "on a bound" if cell.converged and cell.at_bound else _ending(cell)])

    header = [*axes, *(x for name in names for x in (f"{name}_opt", "range")), *measures, "search"]
    runs = " to ".join(f"{n:,}" for n in sorted({int(ds.runs_used.min()), int(ds.runs_used.max())}))
    title = (
        f"Best {' and '.join(names)} by {ds.attrs['objective']} "
        f"(mean ± standard error of {runs} fresh runs)"
    )
    left = ds.converged.size - len(rows)
    notes = [f"... and {left:,} more"] * (left > 0)
    notes += ["Range: the values that cannot be told from the best, at 95% confidence."]
    notes += ["On a bound: if the parameter can go further, widen bounds."] * bool(
        ds.at_bound.any()
    )
    notes += ["Not converged: raise max_steps."] * (not ds.converged.all())
    return Listing(title, header, rows, notes)


def _ending(cell: xr.Dataset) -> str:
    return "converged" if cell.converged else "not converged"
