"""Best cells and Pareto fronts as short tables of text, for the terminal and for the report."""

import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from geopool.analysis.best import caveat
from geopool.analysis.cells import label
from geopool.analysis.measures import Measure


class Listing(NamedTuple):
    """A table, with a line to go above it and any to go below."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def number(value: float, error: float = math.nan) -> str:
    """A value to two digits of its error if it has one, or else to six digits."""
    if not (math.isfinite(value) and 1e-5 * abs(value) < error < math.inf):
        return f"{value:.6g}"
    places = 1 - math.floor(math.log10(error))
    return f"{value:.{max(places, 0)}f}" if places < 8 else f"{value:.2g}"


def estimate(value: float, sem: float = math.nan) -> str:
    """A mean, with its standard error unless that is unknown or mere rounding."""
    if not 1e-5 * abs(value) < sem < math.inf:
        return number(value)
    return f"{number(value, sem)} ± {number(sem, sem)}"


def best_listing(cells: xr.Dataset, top: int, most: int) -> Listing:
    """The `top` cells of each group of `best_cells`, in at most `most` rows."""
    measure, by = Measure(cells, cells.attrs["measure"]), cells.attrs["by"].split()
    grid = _Grid(cells, measure, by)
    behind, margin, best, tied = map(grid.flat, ("behind", "margin", "best", "tied"))
    groups = min(len(behind), max(most // min(top, grid.rivals), 1))
    detailed = top > 1 and grid.rivals > 1
    rows = []
    for group in range(groups):
        ranked = np.argsort(behind[group], kind="stable")[:top]
        for rival in ranked:
            at = group, int(rival)
            row = list(grid.describe(at, [measure]))
            if detailed:
                verdict = "best" if best[at] else "tied" if tied[at] else ""
                gap = [number(x[at], margin[at]) for x in (behind, margin)]
                row += [*(["", ""] if best[at] else gap), verdict]
            if grid.rivals > 1:
                row += [f"{tied[group].sum() - 1:,} of {grid.rivals - 1:,}" if best[at] else ""]
            rows.append(row)

    header = [*map(str, grid.order), measure.name, *["behind", "margin", ""] * detailed]
    notes = [f"... and {len(behind) - groups:,} more"] * (groups < len(behind))
    if grid.rivals == 1:
        return Listing(f"{measure.name}{_sampling(cells)}", header, rows, notes)
    end = "Lowest" if cells.attrs["better"] == "low" else "Highest"
    title = f"{end} {measure.name}{_for_each(by)}{_sampling(cells)}"
    return Listing(title, [*header, "others tied"], rows, [*notes, f"Tied: {caveat(cells)}."])


def front_listing(cells: xr.Dataset, most: int) -> Listing:
    """The cells of a `pareto_front`, by rising first measure, in at most `most` rows."""
    measures = [Measure(cells, name) for name in cells.attrs["measures"].split()]
    by = cells.attrs["by"].split()
    grid = _Grid(cells, measures[0], by)
    group, rival = np.nonzero(grid.flat("front"))
    ranked = np.lexsort([grid.flat(measures[0].mean.name)[group, rival], group])
    rows = [list(grid.describe((group[n], rival[n]), measures)) for n in ranked[:most]]
    names = [measure.name for measure in measures]
    title = f"Pareto front of {' and '.join(names)}{_for_each(by)}{_sampling(cells)}"
    notes = [f"... and {len(ranked) - most:,} more"] * (most < len(ranked))
    return Listing(title, [*map(str, grid.order), *names], rows, notes)


def as_text(listing: Listing) -> str:
    """A listing in aligned columns."""
    table = [listing.header, *listing.rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("  " + "  ".join(map(str.rjust, row, widths)) for row in table)
    return "\n".join([f"{listing.title}:", *map(str.rstrip, lines), *listing.notes])


class _Grid:
    """Cells by group and rival."""

    def __init__(self, cells: xr.Dataset, measure: Measure, by: list[str]) -> None:
        self.order = [*by, *(dim for dim in measure.mean.dims if dim not in by)]
        self._shape = [cells.sizes[dim] for dim in self.order]
        self.rivals = math.prod(self._shape[len(by) :])
        self._values = {name: cells[name].variable.transpose(*self.order).values for name in cells}
        self._labels = [cells[dim].values for dim in self.order]

    def flat(self, name: Hashable) -> np.ndarray:
        return self._values[name].reshape(-1, self.rivals)

    def describe(self, at: tuple[int, int], measures: list[Measure]) -> Iterator[str]:
        """A cell's coordinates, and then its estimates."""
        place = np.unravel_index(at[0] * self.rivals + at[1], self._shape) if self.order else ()
        yield from (label(labels[n]) for labels, n in zip(self._labels, place, strict=True))
        for measure in measures:
            parts = [x.name for x in (measure.mean, measure.sem) if x is not None]
            yield estimate(*(float(self._values[name][place]) for name in parts))


def _for_each(by: list[str]) -> str:
    return f" for each {' and '.join(by)}" if by else ""


def _sampling(cells: xr.Dataset) -> str:
    random = any(str(name).endswith("_sem") for name in cells) and cells.attrs["runs"] > 1
    return f" (mean ± standard error of {cells.attrs['runs']:,} runs)" if random else ""
