"""Two measures against each other, with their Pareto front."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from geopool.analysis.best import Front
from geopool.analysis.cells import all_keys, setting, varying_keys
from geopool.drawing import Figure, literal, plain_log_ticks
from geopool.figures.layout import MOST_DRAWN, Arrangement, add_key, label_edges, panel_grid
from geopool.figures.lines import error_note, series

MOST_NAMED = 8
"""A front with more points than this is drawn without their settings."""

MOST_KEYS = 4
"""A point with more keys than this is named by its number."""


def draw(points: xr.Dataset, front: Front, layout: Arrangement) -> Figure:
    """A scatter plot for each panel. The first measure is the vertical one.

    `points` holds `x`, `y`, `xerr` and `yerr`, and marks `front` and `tied`.
    """
    figure, grid = panel_grid(layout, sharex=layout.shared, sharey=layout.shared)
    up, along = front.measures
    ties = int((points.tied & ~points.front).sum())
    entries: dict[str, Artist] = {}
    for axes, (title, panel) in zip(grid, layout.split(points), strict=True):
        for name, some, look in series(panel, layout):
            x, y, xerr, yerr = (some[n].values.ravel() for n in ("x", "y", "xerr", "yerr"))
            on, tied = (some[mark].values.ravel() for mark in ("front", "tied"))
            faint: dict[str, Any] = {
                "alpha": 0.45,
                "markeredgewidth": 0,
                "rasterized": len(x) > MOST_DRAWN,
            }
            faint |= {"markersize": 1} if len(x) > MOST_DRAWN else {}
            axes.plot(x[~on], y[~on], linestyle="", **faint, **look)
            ring: dict[str, Any] = {
                "markerfacecolor": "none",
                "markersize": 7,
                "markeredgewidth": 0.7,
            }
            ringed = tied & ~on & (ties <= MOST_DRAWN)
            axes.plot(x[ringed], y[ringed], "o", color=look["color"], **ring)
            bars = axes.errorbar(x[on], y[on], yerr[on], xerr[on], linestyle="", zorder=3, **look)
            bars[0].set(markersize=5.5, markeredgecolor="black", markeredgewidth=0.6)
            entries[name] = bars[0]

        axes.set_title(title)
        axes.margins(0.1)
        for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
            if layout.logarithmic((points if layout.shared else panel)[name].values):
                axes.set(**{f"{name}scale": "log"})
                plain_log_ticks(axis)
    for axes, (_, panel) in zip(grid, layout.split(points), strict=True):
        _join_and_name(axes, panel, layout)

    label_edges(grid, layout, layout.label(along.name), layout.label(up.name))
    rings = f" {'Ring:' if ties <= MOST_DRAWN else f'{ties:,} cells'} {front.caveat}." * bool(ties)
    note = f"Outlined: on the means' Pareto front.{rings}\n{error_note('Bars', up, front.level)}"
    add_key(figure, layout, entries if layout.hue else {}, note)
    return figure


def _join_and_name(axes: Axes, panel: xr.Dataset, layout: Arrangement) -> None:
    """Draw the line of a front, and write its points' settings clear of each other."""
    on = panel["front"]
    front = np.column_stack([panel[name].values[on.values] for name in "xy"])
    distinct, first = np.unique(front, axis=0, return_index=True)
    axes.plot(*distinct.T, color="0.3", linewidth=0.7)
    if len(distinct) > MOST_NAMED:
        return
    axes.autoscale_view()
    named = [dim for dim in on.dims if dim != layout.hue and panel.sizes[dim] > 1]
    keys = varying_keys(panel, all_keys(panel, named))
    named = keys if len(keys) <= MOST_KEYS else named
    last = np.array([-np.inf, np.inf])
    for point, place in zip(distinct, np.argwhere(on.values)[first], strict=True):
        spot = (axes.transScale + axes.transLimits).transform(point) + np.array([0.03, 0.04])
        if spot[0] - last[0] < 0.25 and abs(spot[1] - last[1]) < 0.05:
            spot[1] = last[1] - 0.05
        words = literal(setting(panel.isel(dict(zip(on.dims, place, strict=True))), named))
        pointer = {"arrowstyle": "-", "linewidth": 0.4, "relpos": (0, 0.5), "shrinkA": 0}
        axes.annotate(words, point, spot, textcoords="axes fraction", size=6.5, arrowprops=pointer)
        last = spot
