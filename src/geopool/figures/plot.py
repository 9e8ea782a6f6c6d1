"""The figure of a result: chosen from its model and its dimensions, unless the user chooses."""

import inspect
import re
from collections.abc import Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import xarray as xr
from matplotlib.text import Text

from geopool.analysis.best import Contest, Front
from geopool.analysis.cells import Result, opened, picked, select
from geopool.analysis.command import DERIVED
from geopool.analysis.compare import as_stopped
from geopool.analysis.groups import BY, Groups
from geopool.analysis.measures import (
    BETTER,
    MEASURE,
    Estimates,
    find_measures,
    measure_names,
    read_better,
    refuse_large,
)
from geopool.drawing import FORMATS, NOTED, WIDTH, Figure, axis_label, paths, save, style
from geopool.errors import InputError, unknown
from geopool.figures import fronts, heatmaps, labels, lines, points, sensitivity, signs
from geopool.figures.layout import MAX_CELLS, arrange, in_order, wrapped
from geopool.files import OVERWRITE, require_suffix
from geopool.intervals import LEVEL
from geopool.keys import Key, Number, flag, one_of, text
from geopool.models import BUILT_IN
from geopool.sweeps.design import POINT

PAPER_FIGURES = ("figure1", "figure2", "figure3", "figure4")
"""These are computed as they are drawn, and need no result."""

SWEPT_FIGURES = ("figure5", "figure6")

_MAPS = ("viridis", "cividis", "magma", "gray", signs.COLOURS)

LOOKS = (
    Key("width", WIDTH, Number(2.5, 30), "in inches", "setting"),
    Key("title", None, text, "a line above the panels; unset names the picked cells", "setting"),
    *labels.KEYS,
    Key("note", True, flag, "say below the panels what the marks mean", "setting"),
)
"""The keys that every kind of figure takes."""

_LOOKS = {key.name for key in LOOKS}

KEYS = (
    MEASURE,
    Key("x", None, text, "the key along the bottom", "setting"),
    Key("y", None, text, "the key up the side of a heat map", "setting"),
    Key("hue", None, text, "the key that has a line for each value", "setting"),
    BY,
    BETTER,
    LEVEL,
    Key("stars", True, flag, "mark the best cells", "setting"),
    Key("log", None, flag, "a logarithmic scale for the measure", "setting"),
    Key("shared", None, flag, "one scale for all panels", "setting"),
    Key("colors", None, one_of(*_MAPS), f"a heat map's: {', '.join(_MAPS)}", "setting"),
    Key("columns", None, Number(1, 12, whole=True), "the panels in a row", "setting"),
    *LOOKS,
)


def plot(
    result: Result, out: str | Path | None = None, *, overwrite: bool = False, **keys: Any
) -> Figure:
    """Draw a result, or one of `PAPER_FIGURES`, and save it if `out` names a PNG, PDF or SVG file.

    `keys` are options, and coordinates that pick cells.

    >>> from geopool import sweep
    >>> ds = sweep(agents=5, rounds=20, bias=0.3, c=[0, 0.5], epsilon="0..2", runs=4)
    >>> plot(ds, x="c", y="epsilon").axes[0].get_ylabel()
    'radius ε'
    """
    if out is not None:
        require_suffix(out, FORMATS)
    overwrite = OVERWRITE.read(overwrite)
    if isinstance(result, str) and result in SWEPT_FIGURES and not Path(result).exists():
        raise InputError(f"{result} is drawn from a sweep: run geopool sweep experiment={result}")
    with style():
        if isinstance(result, str) and result in PAPER_FIGURES:
            figure = _paper_figure(result, keys)
        else:
            with opened(result) as ds:
                figure = _result_figure(ds, keys)
    if out is not None:
        save(figure, out, overwrite)
    return figure


def _paper_figure(name: str, keys: Mapping[str, Any]) -> Figure:
    draw = import_module("geopool.figures.paper").FIGURES[name]
    known = inspect.signature(draw).parameters
    for key in keys.keys() - known.keys() - _LOOKS:
        raise unknown("key", key, [*known, *sorted(_LOOKS), "out", "overwrite"])
    figure = draw(**{key: value for key, value in keys.items() if key in known})
    return _adjusted(figure, {key.name: key.read(keys.get(key.name)) for key in LOOKS}, keys)


def _result_figure(ds: xr.Dataset, keys: Mapping[str, Any]) -> Figure:
    names = [key.name for key in KEYS]
    where = {name: value for name, value in keys.items() if name not in names}
    ds = select(ds, where, [*names, "out", "overwrite"])
    given = {name: keys[name] for name in names if keys.get(name) is not None}
    given.setdefault("title", _picked(ds))
    if not given.keys() & {"measure", "by", "better"} and (found := as_stopped(ds)) is not None:
        ds = found
    if given.keys() <= _LOOKS and (figure := own_figure(ds)):
        return _adjusted(figure, _options(ds, given), given)
    if not given.keys() & {"measure", "x", "y", "hue"}:
        given = _experiment_view(ds) | given
    options = _options(ds, given)
    figure = _general_figure(points.as_axis(ds, options), options)
    labels.relabel(figure, options)
    return figure


def _picked(ds: xr.Dataset) -> str:
    """The keys of which one value was picked, which no axis will show."""
    pairs = re.findall(r"(\w+)=(.*?)(?= \w+=|$)", picked(ds))
    return ", ".join(f"{axis_label(ds, name)} = {value}" for name, value in pairs)


def _options(ds: xr.Dataset, given: Mapping[str, Any]) -> dict[str, Any]:
    options = {key.name: key.read(given.get(key.name)) for key in KEYS}
    title = "\n".join(filter(None, [options["title"], ds.attrs.get("unfinished")]))
    return options | {"title": title, "label": partial(axis_label, ds)}


def _general_figure(ds: xr.Dataset, options: Mapping[str, Any]) -> Figure:
    measure, *second = measures = find_measures(ds, options["measure"], [1, 2])
    refuse_large(measure, points.MAX_CELLS if POINT in measure.sizes else MAX_CELLS, "a figure")
    if second:
        return _front_figure(measures, options)
    groups = Groups(measure, options["by"])
    signed = signs.is_signed(measure)
    options = {**options, "colors": options["colors"] or (signs.COLOURS if signed else _MAPS[0])}
    if signed and options["shared"] is None:
        options |= {"shared": True}
    if points.are_scattered(measure, options):
        cells = _cells(groups, options, crowded=groups.count > lines.MOST_MARKED)
        return points.draw(cells, measure, options)

    layout = arrange(points.named(measure.template), groups, options)
    # Where each point along a line has a best cell of its own, stars would hide the lines.
    crowded = layout.x in groups.by and measure.sizes[layout.x] > lines.MOST_MARKED / 2
    cells = points.named(_cells(groups, options, crowded, errors=not layout.y))
    roles = (layout.x, layout.y, layout.hue)
    single = [dim for dim, size in cells.sizes.items() if size == 1 and dim not in roles]
    cells = in_order(cells.squeeze(single), layout)
    if layout.y:
        return heatmaps.draw(cells, measure, layout, options["colors"])
    return lines.draw(cells, measure, layout, options["level"])


def _front_figure(measures: Sequence[Estimates], options: Mapping[str, Any]) -> Figure:
    front = Front(measures, options["by"], options["better"], options["level"])
    marks = front.standings()
    cells = xr.Dataset({"front": marks.front, "tied": marks.tied & ~marks["repeat"]})
    for name, measure in zip("yx", measures, strict=True):
        cells[name], cells[f"{name}err"] = measure.mean, lines.error_bars(measure, front.level)
    cells = points.apart(cells.transpose(*marks.front.dims), [*front.groups.by, options["hue"]])
    layout = arrange(cells.front, front.groups, options, axes=False)
    return fronts.draw(in_order(cells, layout), front, layout)


def own_figure(ds: xr.Dataset) -> Figure | None:
    """The figure that a search or a model has for itself, if it has one that suits."""
    if ds.attrs["geopool_kind"] == "tune":
        return import_module("geopool.figures.tuning").draw(ds)
    if ds.attrs["geopool_kind"] == "sensitivity":
        return sensitivity.draw(ds, _options(ds, {}))
    own = _figure_module(ds)
    suits = "unfinished" not in ds.attrs and POINT not in ds.dims
    return (own.draw(ds) if own and suits else None) or paths(ds)


def _figure_module(ds: xr.Dataset) -> ModuleType | None:
    """A built-in model's figures. A result may be a stranger's, so no other name is imported."""
    model = None if ds.attrs["geopool_kind"] in DERIVED else ds.attrs.get("model")
    return import_module(f"geopool.models.{model}.figure") if model in BUILT_IN else None


def _adjusted(figure: Figure, options: Mapping[str, Any], given: Mapping[str, Any]) -> Figure:
    if given.get("width") is not None:
        factor = options["width"] / figure.get_figwidth()
        legible = max(factor, 0.65)  # Below this, text and the height that holds it stop shrinking.
        figure.set_size_inches(options["width"], figure.get_figheight() * legible)
        for words in figure.findobj(Text):
            words.set_fontsize(float(words.get_fontsize()) * min(legible, 1))
    if options["title"]:
        figure.suptitle(wrapped(options["title"], figure.get_figwidth()))
    if not options["note"]:
        figure.supxlabel("")
        for legend in figure.legends:
            legend.get_title().set_visible(legend.get_gid() != NOTED)
    labels.relabel(figure, options)
    return figure


def _experiment_view(ds: xr.Dataset) -> dict[str, Any]:
    """A shipped experiment's view, unless the user has changed the sweep too much for it."""
    view = getattr(_figure_module(ds), "VIEWS", {}).get(ds.attrs.get("experiment", ""), {})
    dims = [*(view[role] for role in ("x", "y", "hue") if role in view), *view.get("by", ())]
    suits = all(1 < ds.sizes.get(dim, 0) <= (8 if dim == view.get("hue") else 1e9) for dim in dims)
    return view if suits and {*view.get("measure", ())} <= {*measure_names(ds)} else {}


def _cells(
    groups: Groups, options: Mapping[str, Any], crowded: bool, errors: bool = True
) -> xr.Dataset:
    """What is drawn: `value`, with its `error` and the marks of the best cells if there are any."""
    measure = groups.measure
    cells = xr.Dataset({"value": measure.mean})
    if errors:
        cells["error"] = lines.error_bars(measure, options["level"])
    (better,) = read_better(options["better"], 1)
    if signs.is_signed(measure):
        cells = signs.with_signs(cells, measure, options["level"])
    elif options["stars"] and (better or measure.better) and groups.largest > 1 and not crowded:
        marks = Contest(measure, options["by"], better, options["level"]).standings()
        cells = cells.assign(best=marks["best"], tied=marks["tied"]).assign_attrs(marks.attrs)
    return cells.compute()
