"""What a figure of a difference adds: a scale about zero, and marks where the sign is in doubt."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import Normalize, SymLogNorm
from matplotlib.ticker import NullLocator, SymmetricalLogLocator
from matplotlib.tri import Triangulation

from geopool.analysis.measures import Estimates
from geopool.figures.layout import LOG_RATIO, MOST_DRAWN

COLOURS = "RdBu_r"

ZERO: dict[str, Any] = {"color": "black", "linewidth": 0.8}


def is_signed(measure: Estimates) -> bool:
    """Whether a measure is a difference, or is a user's own and has both signs."""
    attrs = measure.ds.attrs
    if measure.is_difference:
        return True
    derived = attrs["geopool_kind"] in ("sweep", "compare")
    own = derived and measure.name not in attrs.get("measures", "").split()
    return bool(own and measure.mean.min() < 0 < measure.mean.max())


def with_signs(cells: xr.Dataset, measure: Estimates, level: float) -> xr.Dataset:
    """What is drawn, with `settled` marking the cells whose sign is sure, all together."""
    ds, legend = measure.ds, ""
    if measure.is_difference:
        settled, level = ds["settled"], ds.attrs["level"]
        lower, higher = ds.attrs["first"], ds.attrs["second"]
        winner = {"low": f"{lower} is better", "high": f"{higher} is better"}.get(
            ds.attrs["better"]
        )
        legend = f"Difference: {measure.about}." + f" Below 0, {winner}." * bool(winner)
    else:
        tail = (1 - level) / (2 * max(int(measure.mean.count()), 1) * measure.looks)
        settled = (abs(measure.mean) > measure.margin(tail)) | (not measure.has_errors)
    doubt = f"the sign is not settled at {100 * level:g}% confidence over all cells"
    return cells.assign(settled=settled).assign_attrs(legend=legend, doubt=doubt)


def note(cells: xr.Dataset, contour: bool = False) -> str:
    """What the difference is, and what its marks mean."""
    unsure = bool((~cells.settled & cells.value.notnull()).any())
    parts = cells.attrs["legend"], "Line: zero." * contour, f"×: {cells.attrs['doubt']}." * unsure
    return " ".join(filter(None, parts))


def norm(values: np.ndarray, log: bool | None) -> Normalize:
    """A scale that is symmetric about 0, and logarithmic if a few values would bleach the rest."""
    sizes = abs(values[np.isfinite(values) & (values != 0)])
    small, most = np.quantile(sizes, [0.25, 1]) if sizes.size else (1, 1)
    if small * LOG_RATIO < most if log is None else log:
        return SymLogNorm(10 ** math.floor(math.log10(small)), 0.5, -most, most)
    return Normalize(-most, most)


def about_zero(axes: Axes, scale: Normalize) -> None:
    """Give a vertical axis its line of zero, and the same kind of scale as colours would have."""
    axes.axhline(0, **ZERO)
    if isinstance(scale, SymLogNorm):
        axes.set_yscale("symlog", linthresh=scale.linthresh, linscale=0.5)
        plain_ticks(axes.yaxis)


def plain_ticks(axis: Axis) -> None:
    """Label a symmetric logarithmic axis with plain numbers."""
    locator = SymmetricalLogLocator(axis.get_transform())
    locator.set_params(numticks=6)
    axis.set_major_locator(locator)
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def mark(axes: Axes, x: np.ndarray, y: np.ndarray, settled: np.ndarray, size: float = 4) -> None:
    """Crosses on the cells whose sign is in doubt."""
    look: dict[str, Any] = {"markersize": size, "markeredgewidth": 0.5, "zorder": 2.5}
    axes.plot(x[~settled], y[~settled], "x", color="0.2", rasterized=len(x) > MOST_DRAWN, **look)


def contour(draw: Callable[..., Any], values: np.ndarray, *places: Any) -> None:
    """The line between the cells above zero and those below, if there are both."""
    if (values < 0).any() and (values > 0).any():
        draw(*places, values, levels=[0], colors=ZERO["color"], linewidths=ZERO["linewidth"])


def scattered_contour(axes: Axes, x: np.ndarray, y: np.ndarray, values: np.ndarray) -> None:
    """`contour` for points that form no grid. Neighbours are those that are near on the page."""
    x, y, values = (each[np.isfinite(values)] for each in (x, y, values))
    axes.autoscale_view()
    on_page = (axes.transScale + axes.transLimits).transform(np.stack([x, y], axis=1))
    if len(x) > 2 and np.linalg.matrix_rank(on_page - on_page[0]) == 2:
        contour(axes.tricontour, values, Triangulation(x, y, Triangulation(*on_page.T).triangles))
