"""The table of a result, to print, to show in a notebook or to put in a paper."""

__lazy_modules__ = ["tabulate"]

import html
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray as xr
from tabulate import tabulate

from geopool.analysis import best
from geopool.analysis.cells import Result, opened, select
from geopool.analysis.findings import findings_listing, search_listing
from geopool.analysis.listing import best_listing, front_listing
from geopool.analysis.measures import find_measures
from geopool.errors import InputError
from geopool.files import OVERWRITE
from geopool.keys import Key, Number, text
from geopool.tables.printing import Listing, as_text
from geopool.tables.typeset import write_listing

TOP = Key("top", 5, Number(1, whole=True), "the cells to list for each group", "setting")
ROWS = Key("rows", 100, Number(1, whole=True), "the most rows to print", "setting")
OUT = Key("out", None, text, "a .tex or .md file for the table", "setting")
KEYS = (*best.KEYS, TOP, ROWS, OUT, OVERWRITE)


class Shown(Listing):
    """A table that prints as text, and that a notebook typesets."""

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        cells = tabulate(self.rows, self.header, "html", stralign="right", disable_numparse=True)
        title, notes = html.escape(self.title), "<br>".join(map(html.escape, self.notes))
        # The classes keep MathJax from reading dollar signs in users' names.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{title}</p>{cells}<p>{notes}</p></div>'
        )


def table(
    result: Result, out: str | Path | None = None, *, overwrite: bool = False, **keys: Any
) -> Shown:
    """The table that the commands print, written too if `out` names a LaTeX or Markdown file.

    That of a sweep lists its best cells, or the Pareto front of two measures. A comparison, a
    sensitivity analysis, a search and an evolution have their own. Other `keys` pick cells.

    >>> from geopool import sweep
    >>> def bowl(x=0.0):
    ...     return {"cost": (x - 1) ** 2}
    >>> table(sweep(model=bowl, x=[0, 1, 3]), better="low", top=1).rows[0][:2]
    ['1', '0']
    """
    with opened(result) as ds:
        if any(keys.get(key.name) is not None for key in (*best.KEYS, TOP)):
            listing = ranking(ds, keys)
        else:
            own = findings_listing(_picked(ds, keys), ROWS.read(keys.get(ROWS.name)))
            listing = own or ranking(ds, keys)
    if out is not None:
        write_listing(listing, out, OVERWRITE.read(overwrite))
    return Shown(*listing)


def ranking(ds: xr.Dataset, keys: Mapping[str, Any]) -> Listing:
    """A result's best cells, its Pareto front, or a search's optima."""
    cells, (top, rows) = _picked(ds, keys), (key.read(keys.get(key.name)) for key in (TOP, ROWS))
    measure, *options = (keys.get(key.name) for key in best.KEYS)
    if ds.attrs["geopool_kind"] == "tune" and measure is None:
        for key in (key for key in (*best.KEYS, TOP) if keys.get(key.name) is not None):
            raise InputError(f"{key.name} ranks cells: name a measure of the search to rank by")
        return search_listing(cells, rows)
    if len(measures := find_measures(cells, measure, [1, 2])) == 2:
        return front_listing(best.Front(measures, *options), rows)
    return best_listing(best.Contest(measures[0], *options), top, rows)


def _picked(ds: xr.Dataset, keys: Mapping[str, Any]) -> xr.Dataset:
    options = [key.name for key in KEYS]
    return select(ds, {name: x for name, x in keys.items() if name not in options}, options)
