"""Figures of a table of settings, whose points form no grid."""

import json
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, SymLogNorm
from matplotlib.patheffects import withStroke

from geopool.analysis.cells import all_keys, keys_along, setting, varying_keys
from geopool.analysis.measures import Estimates
from geopool.drawing import COLOURS, Figure, is_numeric, literal, plain_log_ticks
from geopool.errors import InputError
from geopool.figures import lines, signs
from geopool.figures.layout import MAX_PANELS, Arrangement, add_key, panel_grid, roles, with_panels
from geopool.sweeps.design import POINT
from geopool.sweeps.sampling import spans_in
from geopool.tables.printing import label

MAX_CELLS = 2_000_000

MOST_LISTED = 30
"""Up to this many cells get a row each, with their settings written out."""

MOST_MARKED = 2000
"""With more cells than this, dots are drawn as an image, and so many ties are not ringed."""

LONGEST_NAME = 48

_OUTLINED: dict[str, Any] = {"path_effects": [withStroke(linewidth=3, foreground="w")], "zorder": 3}


def as_axis(ds: xr.Dataset, options: Mapping[str, Any]) -> xr.Dataset:
    """Points that are just the values of one key, with that key as their dimension."""
    named = [*map(options.get, ("x", "y", "hue")), *(options.get("by") or ())]
    keys = varying_keys(ds, keys_along(ds, POINT))
    if (
        len(keys) == 1
        and POINT not in named
        and not is_sampled(ds)
        and ds[keys[0]].to_index().is_unique
    ):
        return ds.swap_dims({POINT: keys[0]})
    return ds


def is_sampled(ds: xr.Dataset) -> bool:
    """Whether a result's points were drawn from ranges."""
    return POINT in ds.dims and bool(spans_in(json.loads(ds.attrs["config"])))


def are_scattered(measure: Estimates, options: Mapping[str, Any]) -> bool:
    """Whether a measure needs a figure from here, or its points can be lines or panels."""
    named = {options[role] for role in ("x", "y", "hue")}
    if POINT not in measure.sizes or named & {*keys_along(measure.ds, POINT)}:
        return POINT in measure.sizes
    count = measure.sizes[POINT]
    return POINT not in named and (count > len(COLOURS) or count == measure.template.size)


def named(cells: Any) -> Any:
    """Cells whose few points are labelled with the keys in which they differ."""
    if not 1 < cells.sizes.get(POINT, 0) <= MOST_LISTED:
        return cells
    keys = varying_keys(cells, keys_along(cells, POINT))
    names = [setting(cells[POINT][n], keys) for n in range(cells.sizes[POINT])]
    fit = len(set(names)) == len(names) and max(map(len, names)) <= LONGEST_NAME
    return cells.assign_coords({POINT: names if fit else cells[POINT].values.astype(str)})


def apart(cells: xr.Dataset, keys: Sequence[Hashable]) -> xr.Dataset:
    """Cells with a dimension for each of these keys of the points, and blanks where none lies."""
    keys = varying_keys(cells, [name for name in keys_along(cells, POINT) if name in keys])
    labels = {name: np.unique(cells[name].values) for name in keys}
    if (count := math.prod(map(len, labels.values()))) > MAX_PANELS * len(COLOURS):
        raise InputError(
            f"{' and '.join(map(str, keys))} split the points {count:,} ways, too many to draw: "
            "pick some of them, or set by=[]"
        )
    for name, values in labels.items():
        key = xr.DataArray(cells[name].values, dims=POINT)
        here, cells = key == xr.DataArray(values, {name: values}), cells.drop_vars([name])
        cells = cells.assign(
            {n: x & here if x.dtype == bool else x.where(here) for n, x in cells.items()}
        )
    return cells


def draw(cells: xr.Dataset, measure: Estimates, options: Mapping[str, Any]) -> Figure:
    """A row for each of a few cells, or else a panel of dots for each key in which they differ.

    `cells` holds `value` and `error`, and may mark `best` and `tied`.
    """
    x, y, hue = roles(options, measure.keys)
    keys = varying_keys(
        cells, [name for name in all_keys(cells, cells.value.dims) if name != POINT]
    )
    sampled = is_sampled(measure.ds)
    if sampled and not (y or hue):
        hue = next((d for d in keys if d != x and 1 < cells.sizes.get(d, 0) <= len(COLOURS)), None)
    across = [x] if x else [name for name in keys if name not in (y, hue)] or [POINT]
    layout = with_panels({"key": len(across)}, options, x=x, y=y, hue=hue, shared=True)
    flat = cells.stack(cell=cells.value.dims, create_index=False)
    if flat.sizes["cell"] <= MOST_LISTED and not (x or y or hue or sampled):
        return _rows(flat, measure, replace(layout, panels={}, columns=1), keys, options["level"])

    if len(across) > MAX_PANELS:
        raise InputError(f"the points differ in {len(across)} keys, too many to draw: set x")
    if hue and len(pd.unique(flat[hue].values)) > len(COLOURS):
        raise InputError(f"hue={hue} has more than {len(COLOURS)} values: give it as y")
    figure, grid = panel_grid(layout, sharey=layout.shared)
    signed, entries = "settled" in flat, dict[str, Artist]()
    log = not signed and layout.logarithmic(flat.value.values)
    scale = (
        signs.norm(flat.value.values, layout.log) if signed else (LogNorm if log else Normalize)()
    )
    for axes, name in zip(grid, across, strict=True):
        up = _places(axes, "y", flat[y], layout) if y else flat.value.values
        along = _places(axes, "x", flat[name], layout)
        if y:
            shades = _shade(axes, along, up, flat.value.values, options["colors"], scale)
            if signed and {*keys} == {name, y} and is_numeric(flat[name]) and is_numeric(flat[y]):
                signs.scattered_contour(axes, along, up, flat.value.values)
        else:
            entries = _dots(axes, along, flat, hue, trend=sampled and name not in measure.sizes)
            if signed:
                signs.about_zero(axes, scale)
        _mark(axes, along, up, flat)
        axes.set_xlabel(literal(layout.label(name)))
    for axes in grid[:: layout.columns]:
        axes.set_ylabel(literal(layout.label(y or measure.name)))
    if y:
        bar = figure.colorbar(shades, ax=grid, label=literal(layout.label(measure.name)))
        if isinstance(scale, SymLogNorm):
            signs.plain_ticks(bar.ax.yaxis)
    for axes in grid if log and not y else ():
        axes.set_yscale("log")
        plain_log_ticks(axes.yaxis)
    dots = f"A dot for each of {int(flat.value.count()):,} cells. "
    dots += "Lines: the means of neighbouring samples. " * (sampled and not y)
    add_key(figure, layout, entries if hue else {}, dots + _marks_note(flat))
    return figure


def _rows(
    flat: xr.Dataset, measure: Estimates, layout: Arrangement, keys: list[Hashable], level: float
) -> Figure:
    figure, (axes,) = panel_grid(layout)
    rows = np.arange(flat.sizes["cell"])
    names = [setting(flat.isel(cell=n), keys or [POINT]) for n in rows]
    if max(map(len, names)) > 1.5 * LONGEST_NAME:
        names = [setting(flat.isel(cell=n), [*measure.sizes]) for n in rows]
    figure.set_figheight(1.3 + 0.22 * len(rows))
    values = np.where(np.isfinite(flat.value), flat.value, np.nan)
    axes.errorbar(values, rows, xerr=flat.error.values, fmt="o", color=COLOURS[0])
    _mark(axes, values, rows, flat)
    axes.set_yticks(rows, map(literal, names))
    axes.set(xlabel=literal(layout.label(measure.name)), ylim=(len(rows) - 0.4, -0.6))
    if "settled" in flat:
        axes.axvline(0, **signs.ZERO)
    if layout.logarithmic(values):
        axes.set_xscale("log")
        plain_log_ticks(axes.xaxis)
    add_key(figure, layout, {}, f"{lines.error_note('Bars', measure, level)}\n{_marks_note(flat)}")
    return figure


def _places(axes: Axes, which: str, key: xr.DataArray, layout: Arrangement) -> np.ndarray:
    """Where a key's values lie along an axis. Names are spread out, to hide fewer dots."""
    if is_numeric(key):
        distinct = np.unique(key.values[np.isfinite(key.values)])
        if which == "x" and len(distinct):
            axes.update_datalim([(distinct[0], 0), (distinct[-1], 0)], updatey=False)
            lines.scale_x(axes, xr.DataArray(distinct), layout)
        elif len(distinct) and lines.rises_by_factors(distinct):
            axes.update_datalim([(0, distinct[0]), (0, distinct[-1])], updatex=False)
            axes.set_yscale("log")
            plain_log_ticks(axes.yaxis)
        return key.values
    codes, names = pd.factorize(key.values.astype(str))
    if which == "x":
        lines.scale_x(axes, xr.DataArray(names), layout)
    else:
        axes.set_yticks(range(len(names)), map(literal, names))
    return codes + np.random.default_rng(ord(which)).uniform(-0.3, 0.3, len(codes))


def _dots(
    axes: Axes, x: np.ndarray, flat: xr.Dataset, hue: Hashable | None, trend: bool
) -> dict[str, Artist]:
    hues = flat[hue].values if hue else np.zeros(len(x))
    codes, names = pd.factorize(hues, sort=True, use_na_sentinel=False)
    look: dict[str, Any] = {
        "linewidths": 0,
        "alpha": 0.35 if trend else 0.7,
        "rasterized": len(x) > MOST_MARKED,
    }
    entries: dict[str, Artist] = {}
    for code, (name, colour) in enumerate(zip(names, COLOURS, strict=False)):
        here = codes == code
        axes.scatter(x[here], flat.value.values[here], _area(len(x)), color=colour, **look)
        (entries[label(name)],) = axes.plot([], [], "o", color=colour)
        if trend:
            axes.plot(*_trend(x[here], flat.value.values[here]), color=colour, **_OUTLINED)
    return entries


def _trend(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The means of both, in up to 16 bins along `x` that have about as many samples each."""
    dots = pd.DataFrame({"x": x, "y": y})[np.isfinite(y)]
    bins = dots.x.rank(pct=True, method="min").sub(1e-9) * np.clip(len(dots) // 16, 1, 16) // 1
    return dots.groupby(bins).agg({"x": "median", "y": "mean"}).to_numpy().T


def _shade(
    axes: Axes, x: np.ndarray, y: np.ndarray, values: np.ndarray, colours: str, norm: Normalize
) -> Any:
    look: dict[str, Any] = {"cmap": mpl.colormaps[colours], "norm": norm}
    return axes.scatter(
        x, y, 2 * _area(len(x)), values, linewidths=0, rasterized=len(x) > MOST_MARKED, **look
    )


def _area(count: int) -> float:
    return float(np.clip(200 / count**0.5, 0.5, 16))


def _mark(axes: Axes, x: np.ndarray, y: np.ndarray, flat: xr.Dataset) -> None:
    if "settled" in flat:
        signs.mark(axes, x, y, flat.settled.values, _area(len(x)) ** 0.5)
    if "best" in flat:
        best, tied = flat.best.values, flat.tied.values
        ringed = tied & (tied.sum() <= MOST_MARKED)
        lines.mark(axes, x, y, best, ringed, COLOURS[4], few=len(x) <= MOST_MARKED / 10)


def _marks_note(flat: xr.Dataset) -> str:
    if "best" in flat and flat.tied.sum() > MOST_MARKED:
        return f"Star: best. {int((flat.tied & ~flat.best).sum()):,} cells {flat.attrs['tied']}."
    return lines.marks_note(flat)
