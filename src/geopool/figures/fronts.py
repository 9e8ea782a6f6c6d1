"""Two measures against each other, with their Pareto front."""

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from geopool.analysis.cells import setting
from geopool.analysis.measures import Measure
from geopool.figures.layout import Layout, add_key, label_edges, panel_grid
from geopool.figures.lines import error_bars, error_note, series
from geopool.figures.style import literal, plain_log_ticks

MOST_NAMED = 8
"""A front with more points than this is drawn without their settings."""


def draw(cells: xr.Dataset, layout: Layout, level: float) -> Figure:
    """A scatter plot of a `pareto_front` for each panel. The first measure is the vertical one."""
    figure, grid = panel_grid(layout, sharex=layout.shared, sharey=layout.shared)
    up, along = (Measure(cells, name) for name in cells.attrs["measures"].split())
    points = xr.Dataset({"front": cells["front"]})
    for name, measure in (("x", along), ("y", up)):
        sem = measure.mean if measure.sem is None else measure.sem
        points[name], points[f"{name}err"] = measure.mean, error_bars(sem, measure, level)

    entries: dict[str, Artist] = {}
    for axes, (title, panel) in zip(grid, layout.split(points), strict=True):
        for name, some, look in series(panel, layout):
            x, y, xerr, yerr = (some[n].values.ravel() for n in ("x", "y", "xerr", "yerr"))
            on = some["front"].values.ravel()
            axes.plot(x[~on], y[~on], linestyle="", alpha=0.45, markeredgewidth=0, **look)
            bars = axes.errorbar(x[on], y[on], yerr[on], xerr[on], linestyle="", zorder=3, **look)
            bars[0].set(markersize=5.5, markeredgecolor="black", markeredgewidth=0.6)
            entries[name] = bars[0]

        places = np.argwhere(panel["front"].values)
        front = np.column_stack([panel[n].values[panel["front"].values] for n in "xy"])
        distinct, first = np.unique(front, axis=0, return_index=True)
        axes.plot(*distinct.T, color="0.3", linewidth=0.7)
        dims = panel["front"].dims
        for point, place in zip(distinct, places[first], strict=True):
            if len(distinct) <= MOST_NAMED:
                cell = panel.isel(dict(zip(dims, place, strict=True)))
                words = setting(cell, [d for d in dims if d != layout.hue and panel.sizes[d] > 1])
                axes.annotate(literal(words), point, (5, -9), textcoords="offset points", size=6.5)
        axes.set_title(title)
        axes.margins(0.1)
        for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
            if layout.logarithmic((points if layout.shared else panel)[name].values):
                axes.set(**{f"{name}scale": "log"})
                plain_log_ticks(axis)

    label_edges(grid, layout, along.name, up.name)
    note = f"Outlined: on the Pareto front. {error_note('Bars', up, level)}"
    add_key(figure, layout, entries if layout.hue else {}, note)
    return figure
