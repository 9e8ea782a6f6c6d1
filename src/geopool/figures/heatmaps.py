"""Heat maps in panels, as in the paper's Figures 5 and 6.

The panels are placed by arithmetic. A layout engine would draw the whole figure a second time.
"""

import math
import textwrap
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize, SymLogNorm
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from geopool.analysis.measures import Estimates
from geopool.drawing import COLOUR_BAR, Figure, is_numeric, literal, plain_log_ticks, text_width
from geopool.errors import InputError
from geopool.figures import signs
from geopool.figures.layout import MOST_DRAWN, SLANTED, Arrangement, wrapped
from geopool.tables.printing import label

LINE = 0.16
"""The height of a line of text, in inches."""

BAR = 0.62
"""The width that a colour bar and its labels take, in inches."""


_STAR = {"marker": "*", "markersize": 9.0, "markeredgewidth": 0.5}
_DOT = {"marker": "o", "markersize": 3.2, "markeredgewidth": 0.4}


def draw(cells: xr.Dataset, measure: Estimates, layout: Arrangement, colours: str) -> Figure:
    """A heat map for each panel. `cells` holds `value`, and may mark `best` and `tied`."""
    assert layout.x is not None and layout.y is not None
    x, y = cells[layout.x], cells[layout.y]
    panels = list(layout.split(cells.transpose(..., layout.y, layout.x)))
    x_label, y_label = _label_width(x), _label_width(y)

    left = 0.36 + y_label
    gap = 0.12 if layout.shared else BAR + 0.2
    across = (layout.width - left - BAR - 0.2 - gap * (layout.columns - 1)) / layout.columns
    if across < 0.4:
        raise InputError(f"{layout.columns} columns do not fit: raise width, or lower columns")
    tall = np.clip(across * y.size / x.size, 0.55 * across, min(1.2 * across, 3.6))
    tall = tall if is_numeric(y) else max(tall, LINE * min(y.size, 40))
    slanted = not is_numeric(x) and x.size * (x_label + 0.05) > across
    heading = 0.12 + LINE * max(len(name.splitlines()) for name, _ in panels)
    title, narrow = wrapped(layout.title, layout.width), layout.width < 5.5
    signed, starred = (layout.note and mark in cells for mark in ("settled", "best"))
    foot = 0.5 + 0.71 * x_label * slanted + (0.25 + 0.25 * narrow) * (starred or signed)
    foot += 0.12 * signed
    height = foot + layout.rows * (tall + heading) + 0.22 * len(title.splitlines())
    figure = Figure(figsize=(layout.width, height))

    def place(start: float, bottom: float, wide: float, high: float) -> Axes:
        across, up = figure.get_size_inches()
        return figure.add_axes((start / across, bottom / up, wide / across, high / up))

    colour_map = mpl.colormaps[colours].with_extremes(bad="0.85")
    grid, bars, common = [], [], _norm(cells, layout) if layout.shared else None
    for count, (name, panel) in enumerate(panels):
        row, column = divmod(count, layout.columns)
        start = left + column * (across + gap)
        bottom = foot + (layout.rows - 1 - row) * (tall + heading)
        axes = place(start, bottom, across, tall)
        scale = ScalarMappable(common or _norm(panel, layout), colour_map)
        _paint(axes, panel, scale, (across / x.size, tall / y.size))
        axes.set_title(name, pad=4, y=1)
        lowest = count >= len(panels) - layout.columns
        _ticks(axes.xaxis, x, across / (LINE if slanted else x_label + 0.12), lowest)
        _ticks(axes.yaxis, y, tall / (LINE * (1.3 if is_numeric(y) else 0.9)), column == 0)
        for tick in axes.get_xticklabels() if slanted else ():
            tick.set(**SLANTED)
        if not layout.shared or count == layout.columns - 1:
            bars.append(_colour_bar(place(start + across + 0.06, bottom, 0.09, tall), scale))
        grid.append(axes)

    # Each label stands once, in the middle of its side, where it has more room than by one panel.
    middle = 0.5 - (layout.rows - 1) * (tall + heading) / tall / 2
    centre = 0.5 + (layout.columns - 1) * (across + gap) / across / 2
    corner = grid[(layout.rows - 1) * layout.columns]
    corner.set_xlabel(literal(layout.label(layout.x)), x=centre)
    grid[0].set_ylabel(literal(layout.label(layout.y)), y=middle)
    bar = bars[0 if layout.shared else layout.columns - 1]
    bar.set_ylabel(literal(layout.label(measure.name)))
    if layout.rows > 1 and not layout.shared:
        bar.yaxis.set_label_coords(BAR / 0.09 - 0.5, middle)
    if title:
        figure.suptitle(title, y=1 - 0.05 / height)
    if signed:
        note = textwrap.fill(signs.note(cells, _has_contour(panels[0][1])), int(17 * layout.width))
        figure.supxlabel(literal(note), y=0.06 / height, fontsize=7)
    if starred:
        names = ["best", cells.attrs["tied"]][: 1 + bool((cells.tied & ~cells.best).any())]
        marks = [_marks([], [], look) for look in (_STAR, _DOT)][: len(names)]
        names = [textwrap.fill(name, int(15 * layout.width)) for name in names]
        figure.legend(marks, names, loc="lower center", ncols=2 - narrow, fontsize=7)
    return figure


def _norm(cells: xr.Dataset, layout: Arrangement) -> Normalize:
    values = cells["value"].values
    if "settled" in cells:
        return signs.norm(values, layout.log)
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (1, 1)
    if high - low <= 1e-5 * abs(high):  # Colours should not magnify rounding.
        low, high = low - 0.05 * (abs(low) or 1), high + 0.05 * (abs(high) or 1)
    return (LogNorm if layout.logarithmic(values) else Normalize)(low, high)


def _has_contour(panel: xr.Dataset) -> bool:
    """Whether a panel is of a difference, along two axes that have an order."""
    sizes = panel["value"].sizes
    return "settled" in panel and all(n > 1 and is_numeric(panel[dim]) for dim, n in sizes.items())


def _paint(axes: Axes, panel: xr.Dataset, scale: ScalarMappable, cell: tuple[float, float]) -> None:
    """One panel's colours, marks and, where there is room, values. `cell` is in inches."""
    values = panel["value"].values
    rows, columns = values.shape
    look: dict[str, Any] = {"cmap": scale.cmap, "norm": scale.norm}
    if values.size <= MOST_DRAWN:
        edges = np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5
        # An edge of the cell's own colour hides the seams that PDF viewers show.
        axes.pcolormesh(*edges, values, edgecolors="face", linewidth=0.2, **look)
    else:
        axes.imshow(values, origin="lower", aspect="auto", interpolation_stage="data", **look)
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(-0.5, rows - 0.5))
    if not is_numeric(panel[panel["value"].dims[0]]):
        axes.invert_yaxis()  # Names are read downwards.
    axes.spines[:].set_visible(False)

    contoured = _has_contour(panel)
    written = cell[0] >= 0.42 and cell[1] >= 0.17 and values.size <= 100 and not contoured
    for (row, column), value in np.ndenumerate(values if written else np.empty((0, 0))):
        light = np.dot(scale.to_rgba(np.array([value]))[0][:3], (0.3, 0.59, 0.11)) > 0.5
        words = f"{value:.0f}" if 1000 <= abs(value) < 1e5 else f"{value:.3g}"
        colour = "black" if light else "white"
        axes.text(column, row, words, color=colour, ha="center", va="center_baseline", size=7)
    if "settled" in panel:
        if contoured:
            signs.contour(axes.contour, values)
        row_of, column_of = np.indices(values.shape).reshape(2, -1)
        size, aside = float(np.clip(30 * min(cell), 0.5, 4)), min(0.25 / cell[0], 0.4) * written
        unmarked = panel["settled"].values | np.isnan(values)
        signs.mark(axes, column_of + aside, row_of, unmarked.ravel(), size)
    if "best" in panel:
        best, tied = panel["best"].values, panel["tied"].values
        dot = _DOT | {"markersize": float(np.clip(36 * min(cell), 0.8, 3.2))}
        aside = min(0.25 / cell[0], 0.4) * written
        for marked, mark in ((tied & ~best, dot), (best, _STAR)):
            row_of, column_of = np.nonzero(marked)
            marks = axes.add_line(_marks(column_of + aside, row_of, mark))
            marks.set_rasterized(len(row_of) > MOST_DRAWN)


def _marks(x: np.ndarray | list[float], y: np.ndarray | list[float], look: dict) -> Line2D:
    return Line2D(x, y, linestyle="", color="white", markeredgecolor="black", clip_on=False, **look)


def _names(labels: xr.DataArray, places: range) -> list[str]:
    """The labels at these places, with long numbers rounded as far as keeps them apart."""
    values = labels.values[places]
    names = [label(value) for value in values]
    if labels.dtype.kind != "f" or max(map(len, names), default=0) <= 6:
        return names
    rounded = ([f"{value:.{digits}g}" for value in values] for digits in range(3, 7))
    return next((short for short in rounded if len(set(short)) == len(short)), names)


def _label_width(labels: xr.DataArray) -> float:
    """The width of an axis's longest label, in inches."""
    longest = max(_names(labels, range(0, labels.size, max(labels.size // 100, 1))), key=len)
    return text_width(longest)


def _ticks(axis: Axis, labels: xr.DataArray, room: float, shown: bool) -> None:
    """Label evenly spaced cells, ending on the last cell if some step allows that."""
    least = math.ceil(labels.size / max(room, 1))
    steps = [n for n in range(least, 2 * least + 1) if (labels.size - 1) % n == 0]
    places = range(0, labels.size, steps[0] if steps else least) if shown else range(0)
    axis.set_ticks(places, [literal(name) for name in _names(labels, places)])


def _colour_bar(axes: Axes, scale: ScalarMappable) -> Axes:
    bar = axes.figure.colorbar(scale, cax=axes)
    axes.set_label(COLOUR_BAR)
    bar.outline.set_visible(False)
    axes.tick_params(labelsize=7)
    if isinstance(scale.norm, LogNorm):
        plain_log_ticks(axes.yaxis)
    elif isinstance(scale.norm, SymLogNorm):
        signs.plain_ticks(axes.yaxis)
    else:
        axes.yaxis.set_major_locator(MaxNLocator(4))
        axes.yaxis.set_major_formatter("{x:.5g}")
    return axes
