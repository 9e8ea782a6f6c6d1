"""A result as one HTML page, which needs no network and no server."""

import base64
import html
import json
import string
from collections.abc import Hashable
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from plotly.offline import get_plotlyjs

from geopool.analysis.best import Contest, Front
from geopool.analysis.cells import (
    Result,
    keys_along,
    opened,
    picked,
    select,
    varying_keys,
)
from geopool.analysis.command import claim, command_for, provenance
from geopool.analysis.findings import findings_listing
from geopool.analysis.groups import BY, Groups
from geopool.analysis.listing import best_listing, front_listing
from geopool.analysis.measures import Estimates, find_measures, measure_names, refuse_large
from geopool.drawing import Figure, axis_label, style
from geopool.errors import InputError
from geopool.figures.layout import toward_x
from geopool.figures.plot import own_figure, plot
from geopool.figures.signs import is_signed, note, with_signs
from geopool.files import OVERWRITE, require_suffix, writing
from geopool.intervals import LEVEL
from geopool.keys import Key, list_of, text
from geopool.sweeps.design import POINT
from geopool.sweeps.sampling import spans_in

MAX_CELLS = 2_000_000
"""The most cells that a page holds, over all its measures."""

MOST_ROWS, FINDINGS = 300, 12
"""The most rows of best cells, and of the findings that stand above the chart."""

MEASURES = Key("measure", None, list_of(text), "unset is all that fit in the page", "setting")
TITLE = Key("title", None, text, "the page's heading", "setting")
KEYS = (MEASURES, BY, LEVEL, TITLE)


def report(
    result: Result,
    out: str | Path,
    measure: Any = None,
    *,
    by: Any = None,
    level: float | None = None,
    title: str | None = None,
    overwrite: bool = False,
    **where: Any,
) -> None:
    """Write a page with a result's heat maps, its best cells, and the record of its making."""
    require_suffix(out, [".html"])
    with opened(result) as whole:
        ds = select(whole, where, [*(key.name for key in KEYS), "out", "overwrite"])
        name = Path(result).name if isinstance(result, str | Path) else ds.attrs.get("model", "")
        measures, left = _fitting(find_measures(ds, measure or measure_names(ds)))
        by = None if by is None else Groups(measures[0], by).by
        dims = {dim for measure in measures for dim in measure.sizes}
        front = _front(measures, by, level) if measure else None
        table = front_listing(front, MOST_ROWS) if front else findings_listing(ds, FINDINGS)
        contents = {
            "labels": {dim: _dimension(ds, dim) for dim in ds.dims if dim in dims},
            "axisLabels": [
                (x, axis_label(ds, x)) for x in (*ds.coords, *(m.name for m in measures))
            ],
            "measures": [_contents(measure, by, level) for measure in measures],
            "findings": table and table._asdict(),
            "figure": _figure(ds, front),
            "picked": picked(ds),
            "leftOut": left,
            "unfinished": ds.attrs.get("unfinished"),
            "command": command_for(ds.attrs),
            "claim": claim(whole, measures),
            "provenance": provenance(ds, whole),
        }
    files = resources.files("geopool.figures")
    page = string.Template((files / "report.html").read_text("utf-8")).substitute(
        title=html.escape(TITLE.read(title) or name),
        # With no < in it, nothing in the data can end its script element.
        contents=json.dumps(contents).replace("<", "\\u003c"),
        plotly=get_plotlyjs(),
        script=(files / "report.js").read_text("utf-8"),
    )
    with writing(out, OVERWRITE.read(overwrite)) as path:
        path.write_text(page, "utf-8", "xmlcharrefreplace")


def _fitting(measures: list[Estimates]) -> tuple[list[Estimates], list[str]]:
    """The measures that the page has room for, and the names of the rest."""
    refuse_large(measures[0], MAX_CELLS, "a report")
    kept, left, room = [], [], MAX_CELLS
    for measure in measures:
        if measure.template.size <= room:
            kept.append(measure)
            room -= measure.template.size
        else:
            left.append(measure.name)
    return kept, left


def _dimension(ds: xr.Dataset, dim: Hashable) -> dict[str, Any]:
    keys = varying_keys(ds, keys_along(ds, dim))
    spans = spans_in(json.loads(ds.attrs["config"]))
    logarithmic = [name for name, span in spans.items() if span.scale == "log"]
    along = {name: _labels(ds[name]) | {"log": name in logarithmic} for name in keys}
    return _labels(ds[dim]) | {"keys": along, "scattered": dim == POINT}


def _front(measures: list[Estimates], by: Any, level: Any) -> Front | None:
    """The Pareto front of two measures that each have a better end, over the same cells."""
    if len(measures) != 2 or measures[0].sizes != measures[1].sizes:
        return None
    return Front(measures, by, None, level) if all(x.better for x in measures) else None


def _figure(ds: xr.Dataset, front: Front | None) -> str | None:
    """The figure that a result has for itself, such as a search's profile, as a PNG file."""
    with style(), suppress(InputError):
        figure: Figure | None
        if front:
            names = [measure.name for measure in front.measures]
            figure = plot(ds, measure=names, by=front.groups.by, level=front.level)
        else:
            figure = own_figure(ds)
        if figure:
            return base64.b64encode(figure.png()).decode()
    return None


def _labels(labels: xr.DataArray) -> dict[str, Any]:
    values = labels.values
    numeric = values.dtype.kind in "fiu"
    # JSON has no NaN, which a key that is unset at some points may hold.
    listed = (
        np.where(np.isfinite(values), values, np.array(None)).tolist()
        if numeric
        else map(str, values)
    )
    return {"values": [*listed], "numeric": numeric}


def _contents(measure: Estimates, by: Any, level: Any) -> dict[str, Any]:
    dims = tuple(measure.sizes)
    contents: dict[str, Any] = {
        "name": measure.name,
        "about": measure.about,
        "dims": dims,
        "axes": toward_x(measure.template, Groups(measure))[::-1],
        "better": measure.better,
        "time": next((x for x in measure.own_dims if x in ("round", "generation")), None),
        "opening": _opening(measure),
        "mean": _packed(measure.mean, "<f8"),
    }
    if measure.sem is not None and measure.has_errors:
        contents["sem"] = _packed(measure.sem, "<f8")
    if is_signed(measure):
        cells = with_signs(xr.Dataset({"value": measure.mean}), measure, LEVEL.read(level))
        unsure = ~cells.settled & cells.value.notnull()
        contents |= {"signed": True, "marks": _packed(3 * unsure, "u1"), "key": note(cells)}
        contents |= {"about": measure.name, "better": None}
    elif measure.better:
        contest = Contest(measure, by and [dim for dim in by if dim in measure.keys], None, level)
        if contest.groups.largest > 1:
            cells = contest.standings()
            top = 5 if contest.groups.count <= 3 else 1
            contents |= {
                "marks": _packed(cells["best"].astype(int) + cells["tied"], "u1"),
                "key": f"Star: best. White dot: {contest.caveat}.",
                "best": best_listing(contest, top, MOST_ROWS, ties=True)._asdict(),
            }
    return contents


def _opening(measure: Estimates) -> dict[Hashable, int]:
    """The place of the best cell, on whose slice the page opens."""
    if not measure.better or measure.mean.isnull().all():
        return {}
    best = int(np.nanargmin(measure.sign() * measure.mean.values))
    return Groups(measure, []).place(best)


def _packed(values: xr.DataArray, kind: str) -> str:
    return base64.b64encode(values.values.astype(kind).tobytes()).decode()
