"""The short table that follows a sweep."""

import numpy as np

from geopool.analysis.best import standings
from geopool.analysis.cells import Result, label, opened
from geopool.analysis.listing import Listing, as_text, best_listing, estimate
from geopool.analysis.measures import Measure, measure_names

ROWS = 12


def show(result: Result) -> None:
    """Print the best cells of a result's first measure, or its first values if none is best."""
    with opened(result) as ds:
        measures = [Measure(ds, name) for name in measure_names(ds)]
        if not measures:
            return
        first = measures[0]
        if first.better is None or first.mean.size == 1:
            print(as_text(_first_values([m for m in measures if m.mean.dims == first.mean.dims])))
        else:
            alone = all(ds.sizes[dim] == 1 for dim in first.groups())
            print(as_text(best_listing(standings(first), 5 if alone else 1, ROWS)))


def _first_values(measures: list[Measure]) -> Listing:
    """The first cells of some measures that have the same dimensions."""
    template = measures[0].mean
    rows = []
    for cell in range(min(template.size, ROWS)):
        at = np.unravel_index(cell, template.shape) if template.dims else ()
        parts = [[float(x.variable[at]) for x in (m.mean, m.sem) if x is not None] for m in measures]
        place = [label(template[dim].values[n]) for dim, n in zip(template.dims, at, strict=True)]
        rows.append([*place, *(estimate(*part) for part in parts)])
    header = [*map(str, template.dims), *(measure.name for measure in measures)]
    left = template.size - len(rows)
    random = measures[0].method in ("paired", "unpaired")
    title = f"Mean ± standard error of {measures[0].runs:,} runs" if random else "Values"
    return Listing(title, header, rows, [f"... and {left:,} more"] * (left > 0))
