"""`geopool best`."""

from collections.abc import Sequence

from geopool.analysis import best
from geopool.analysis.cells import opened, select
from geopool.analysis.listing import as_text, best_listing, front_listing
from geopool.analysis.measures import MEASURE, find_measure
from geopool.analysis.pareto import pareto_front
from geopool.cli.reading import SLICES, read_words, usage_of
from geopool.keys import Key, Number
from geopool.tuning.listing import search_listing

TOP = Key("top", 5, Number(1, whole=True), "the cells to list for each group", "setting")
ROWS = Key("rows", 100, Number(1, whole=True), "the most rows to print", "setting")


def usage_best(_: Sequence[str]) -> str:
    """The command's help."""
    about = (
        "Lists the best cells, and marks those that cannot be told from the best.\n"
        f"Two measures, as in measure=[brier,speed], give their Pareto front.\n{SLICES}"
    )
    return usage_of("best RESULT [key=value ...]", about, [*best.KEYS, TOP, ROWS])


def run_best(words: Sequence[str]) -> None:
    """Print a result's best cells, or its Pareto front."""
    result, keys = read_words("best", words)
    top, rows = (key.read(keys.pop(key.name, None)) for key in (TOP, ROWS))
    if len(MEASURE.read(keys.get("measure")) or ()) > 1:
        print(as_text(front_listing(pareto_front(result, **keys), rows)))
        return
    measure, *options = (keys.pop(key.name, None) for key in best.KEYS)
    with opened(result) as ds:
        cells = select(ds, keys, [key.name for key in (*best.KEYS, TOP, ROWS)])
        if ds.attrs["geopool_kind"] == "tune" and measure is None:
            print(as_text(search_listing(cells, rows)))
        else:
            contest = best.Contest(find_measure(cells, measure), *options)
            print(as_text(best_listing(contest, top, rows)))
