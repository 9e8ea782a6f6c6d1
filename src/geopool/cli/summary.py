"""The short table that follows a sweep."""

from geopool.analysis.best import Contest
from geopool.analysis.cells import Result, opened
from geopool.analysis.listing import best_listing, value_listing
from geopool.analysis.measures import find_measures, measure_names
from geopool.tables.printing import as_text
from geopool.tuning.listing import search_listing

ROWS = 12
COLUMNS = 6


def show(result: Result) -> None:
    """Print the best cells of a result's first measure, or its first values if none is best."""
    with opened(result) as ds:
        if ds.attrs["geopool_kind"] == "tune":
            print(as_text(search_listing(ds)))
            return
        first, *_ = measures = find_measures(ds, measure_names(ds))
        if first.better and (contest := Contest(first)).rivals > 1:
            listing = best_listing(contest, 5 if contest.rivals == first.mean.size else 1, ROWS)
        else:
            alike = [measure for measure in measures if measure.mean.dims == first.mean.dims]
            listing = value_listing(alike[:COLUMNS], ROWS)
        print(as_text(listing))
