"""Two measures against each other, with their Pareto front."""

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from geopool.analysis.cells import setting
from geopool.analysis.measures import Estimates
from geopool.drawing import literal, plain_log_ticks
from geopool.figures.layout import Arrangement, add_key, label_edges, panel_grid
from geopool.figures.lines import error_bars, error_note, series

MOST_NAMED = 8
"""A front with more points than this is drawn without their settings."""


def draw(cells: xr.Dataset, layout: Arrangement, level: float) -> Figure:
    """A scatter plot of a `pareto_front` for each panel. The first measure is the vertical one."""
    figure, grid = panel_grid(layout, sharex=layout.shared, sharey=layout.shared)
    up, along = (Estimates(cells, name) for name in cells.attrs["measures"].split())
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

        axes.set_title(title)
        axes.margins(0.1)
        for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
            if layout.logarithmic((points if layout.shared else panel)[name].values):
                axes.set(**{f"{name}scale": "log"})
                plain_log_ticks(axis)
    for axes, (_, panel) in zip(grid, layout.split(points), strict=True):
        _join_and_name(axes, panel, layout)

    label_edges(grid, layout, along.name, up.name)
    note = f"Outlined: on the Pareto front. {error_note('Bars', up, level)}"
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
    last = np.array([-np.inf, np.inf])
    for point, place in zip(distinct, np.argwhere(on.values)[first], strict=True):
        spot = (axes.transScale + axes.transLimits).transform(point) + np.array([0.03, 0.04])
        if spot[0] - last[0] < 0.25 and abs(spot[1] - last[1]) < 0.05:
            spot[1] = last[1] - 0.05
        words = literal(setting(panel.isel(dict(zip(on.dims, place, strict=True))), named))
        pointer = {"arrowstyle": "-", "linewidth": 0.4, "relpos": (0, 0.5), "shrinkA": 0}
        axes.annotate(words, point, spot, textcoords="axes fraction", size=6.5, arrowprops=pointer)
        last = spot
