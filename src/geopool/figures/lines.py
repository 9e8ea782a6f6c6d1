"""Lines with error bands, and dots with error bars where the horizontal axis has no order."""

from collections.abc import Iterator
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from geopool.analysis.measures import Estimates
from geopool.drawing import COLOURS, MARKERS, Figure, is_numeric, literal, plain_log_ticks
from geopool.figures import signs
from geopool.figures.layout import SLANTED, Arrangement, add_key, label_edges, panel_grid
from geopool.tables.printing import label

MOST_MARKED = 30
"""A line with more points than this is drawn without markers."""


def draw(cells: xr.Dataset, measure: Estimates, layout: Arrangement, level: float) -> Figure:
    """Lines for each panel. `cells` holds `value` and `error`, and may mark `best` and `tied`."""
    figure, grid = panel_grid(layout, sharex=True, sharey=layout.shared)
    x = cells[layout.x] if layout.x else xr.DataArray([""])
    ordered = is_numeric(x)
    places = x.values if ordered else np.arange(x.size)
    count = cells.sizes[layout.hue] if layout.hue else 1
    entries: dict[str, Artist] = {}
    for axes, (title, panel) in zip(grid, layout.split(cells), strict=True):
        for number, (name, line, look) in enumerate(series(panel, layout)):
            at = places if ordered else places + 0.6 * (number - (count - 1) / 2) / count
            entries[name] = _trace(axes, at, line, look, ordered)
        axes.set_title(title)
        if "settled" in cells:
            axes.axhline(0, **signs.ZERO)
        if layout.logarithmic((cells if layout.shared else panel)["value"].values):
            axes.set_yscale("log")
            plain_log_ticks(axes.yaxis)
        scale_x(axes, x, layout)

    label_edges(grid, layout, layout.label(layout.x or ""), layout.label(measure.name))
    notes = error_note("Bands" if ordered else "Bars", measure, level), marks_note(cells)
    add_key(figure, layout, entries if layout.hue else {}, "\n".join(notes))
    return figure


def series(
    panel: xr.Dataset, layout: Arrangement
) -> Iterator[tuple[str, xr.Dataset, dict[str, Any]]]:
    """The name, cells and look of each value of the hue."""
    if layout.hue is None:
        yield "", panel, {"color": COLOURS[0], "marker": MARKERS[0]}
        return
    labels = panel[layout.hue]
    shades = mpl.colormaps["viridis"](np.linspace(0, 0.9, labels.size))
    for n, name in enumerate(labels.values):
        colour = COLOURS[n] if labels.size <= len(COLOURS) else shades[n]
        look = {"color": colour, "marker": MARKERS[n % len(MARKERS)]}
        yield label(name), panel.isel({layout.hue: n}), look


def error_bars(measure: Estimates, level: float) -> xr.DataArray:
    """Half the width of each mean's own interval."""
    return measure.margin((1 - level) / 2)


def error_note(what: str, measure: Estimates, level: float) -> str:
    """What the error bands or bars show."""
    if not measure.has_errors:
        return ""
    return f"{what}: {100 * level:g}% interval of each mean of {measure.sampling} runs."


def _trace(axes: Axes, x: np.ndarray, line: xr.Dataset, look: dict, ordered: bool) -> Artist:
    y, error = (line[name].values.ravel() for name in ("value", "error"))
    y = np.where(np.isfinite(y), y, np.nan)
    if not ordered:
        axes.vlines(x, y - error, y + error, color=look["color"])
    elif (error > 0).any():
        axes.fill_between(x, y - error, y + error, color=look["color"], alpha=0.2, linewidth=0)
    few = len(x) <= MOST_MARKED or not ordered
    look = look | {"linestyle": "-" if ordered else "", "marker": look["marker"] if few else ""}
    (drawn,) = axes.plot(x, y, **look)
    if "best" in line:
        best, tied = line["best"].values.ravel(), line["tied"].values.ravel()
        mark(axes, x, y, best, tied, look["color"], few)
    if "settled" in line:
        signs.mark(axes, x, y, line["settled"].values.ravel())
    return drawn


def mark(
    axes: Axes, x: np.ndarray, y: np.ndarray, best: Any, tied: Any, colour: Any, few: bool
) -> None:
    """Stars on the best cells, and rings on those that are tied with them."""
    ring: dict[str, Any] = {"markerfacecolor": "none", "markersize": 7 if few else 3, "zorder": 3}
    axes.plot(x[tied & ~best], y[tied & ~best], "ko", markeredgewidth=0.6, **ring)
    star: dict[str, Any] = {"markerfacecolor": colour, "markersize": 11, "zorder": 4}
    axes.plot(x[best], y[best], "k*", markeredgewidth=0.6, **star)


def marks_note(cells: xr.Dataset) -> str:
    """What the stars and rings, or the crosses, show."""
    if "settled" in cells:
        return signs.note(cells)
    if "best" not in cells:
        return ""
    return "Star: best." + f" Ring: {cells.attrs['tied']}." * bool((cells.tied & ~cells.best).any())


def rises_by_factors(values: np.ndarray) -> bool:
    """Whether some rising values would be spread more evenly on a logarithmic scale."""
    return bool(0 < 10 * values[0] < values[-1] and np.median(values) < 0.3 * values[-1])


def scale_x(axes: Axes, x: xr.DataArray, layout: Arrangement) -> None:
    """Names for ticks, or a logarithmic scale for values that rise by factors."""
    values = x.values
    if not is_numeric(x):
        names = [literal(name) for name in values]
        crowded = len(names) * max(map(len, names)) > 11 * layout.width / layout.columns
        axes.set_xticks(range(len(names)), names, **(SLANTED if crowded else {}))
        axes.set_xlim(-0.5, len(names) - 0.5)
    elif rises_by_factors(values):
        axes.set_xscale("log")
        plain_log_ticks(axes.xaxis)
    elif values.dtype.kind in "iu":
        axes.locator_params("x", integer=True)
