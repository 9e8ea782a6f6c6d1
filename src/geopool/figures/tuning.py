"""A search's figure: the loss profile, the paths of the descents, and the optimum along a list.

With two objectives it is their front.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from geopool.drawing import (
    COLOURS,
    MARKERS,
    WIDTH,
    Figure,
    axis_label,
    literal,
    row_of_panels,
    style,
)
from geopool.figures import points
from geopool.figures.layout import SLANTED
from geopool.tables.printing import label


class _Line(NamedTuple):
    """One cell, or one row of cells, and how it is drawn."""

    cells: xr.Dataset
    label: str
    colour: str
    marker: str


def draw(ds: xr.Dataset) -> Figure:
    """A row of panels for each tuned parameter, and one more if there is a list."""
    names, objective = ds.attrs["parameters"].split(), ds.attrs["objective"]
    ds = points.named(points.as_axis(ds, {}))
    axes = [str(dim) for dim in ds.converged.dims if ds.sizes[dim] > 1]
    ds = ds.isel({dim: 0 for dim in ds.converged.dims if dim not in axes}).load()
    lines = list(_lines(ds, axes))
    with style():
        if " " in objective:
            return _fronts(ds, lines, axes)
        rows = len(names) + bool(axes)
        figure = Figure(figsize=(WIDTH, 2.5 * rows + 0.4), layout="constrained")
        panels = figure.subfigures(rows, 1, squeeze=False)[:, 0]
        for name, panel in zip(names, panels, strict=False):
            left, right = panel.subplots(1, 2)
            _profiles(left, lines, name, objective)
            _paths(right, lines, name)
        if axes:
            _name_lines(figure, ds, axes)
            _curves(panels[-1].subplots(1, len(names) + 1), ds, axes)
    return figure


def _name_lines(figure: Figure, ds: xr.Dataset, axes: list[str]) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    shown = f" ({len(labels)} of {ds.converged.size})" * (len(labels) < ds.converged.size)
    title = "\n".join(_called(ds, dim) for dim in axes) + shown
    figure.legend(handles, labels, title=title, loc="outside right upper")


def _fronts(ds: xr.Dataset, lines: list[_Line], axes: list[str]) -> Figure:
    """The two objectives against each other, and then each parameter along the front."""
    names, (first, second) = ds.attrs["parameters"].split(), ds.attrs["objective"].split()
    figure, (front, *panels) = row_of_panels(1 + len(names), 3.2)
    for cell, words, colour, marker in lines:
        x, y = (_at_best(cell, name).values for name in (second, first))
        xerr, yerr = (_at_best(cell, name, "_sem").values for name in (second, first))
        front.errorbar(x, y, yerr, xerr, "none", ecolor=colour, elinewidth=0.6)
        heights = [y, *(cell[f"{name}_opt"].values for name in names)]
        on, off = (cell.on_front.values == mark for mark in (1, 0))
        for ax, height in zip([front, *panels], heights, strict=True):
            order = np.argsort(x[on])
            look: dict[str, Any] = {"color": colour, "marker": marker, "markersize": 4.5}
            ax.plot(x[on][order], height[on][order], linewidth=0.8, label=words, **look)
            ax.plot(x[off], height[off], linestyle="", markerfacecolor="white", **look)
            ax.set_xlabel(_called(ds, second))
    front.set(title="Pareto front", ylabel=_called(ds, first))
    for ax, name in zip(panels, names, strict=True):
        _rescale(ax, "y", ds[f"{name}_opt"].values)
        ax.set(title="Along the front", ylabel=_called(ds, name))
    if int(ds.runs_used.max()) > 1:
        note = "Means of fresh runs, with standard errors. Hollow: off the front on those runs."
        figure.supxlabel(note, fontsize=7)
    if axes:
        _name_lines(figure, ds, axes)
    return figure


def _lines(ds: xr.Dataset, dims: list[str]) -> Iterator[_Line]:
    """Each combination of these dimensions, or as many as have colours, evenly spread."""
    shape = [*(ds.sizes[dim] for dim in dims), 1]
    count = int(np.prod(shape))
    chosen = np.linspace(0, count - 1, min(count, len(COLOURS))).round().astype(int)
    for flat, colour, marker in zip(chosen, COLOURS, MARKERS, strict=False):
        cells = ds.isel(dict(zip(dims, np.unravel_index(flat, shape), strict=False)))
        words = ", ".join(label(cells[dim].values[()]) for dim in dims)
        yield _Line(cells, literal(words), colour, marker)


def _profiles(ax: Axes, lines: list[_Line], name: str, objective: str) -> None:
    for cell, words, colour, marker in lines:
        x, y, sem, tied = (
            cell[f"profile_{name}{part}"].values for part in ("", "_loss", "_loss_sem", "_tied")
        )
        y = np.where(np.isfinite(y), y, np.nan)
        ax.fill_between(x, y - sem, y + sem, color=colour, alpha=0.15, linewidth=0)
        ax.plot(x, y, color=colour, linewidth=0.9)
        ax.plot(x, np.where(tied == 1, y, np.nan), color=colour, linewidth=2.6)
        best = float(cell[f"{name}_opt"]), float(_at_best(cell, objective))
        ax.plot(*best, marker, color=colour, markersize=6, mec="white", mew=0.6, label=words)
    _rescale(ax, "x", np.array([line.cells[f"profile_{name}"] for line in lines]))
    losses = np.array([line.cells[f"profile_{name}_loss"] for line in lines])
    losses = losses[np.isfinite(losses)]
    if losses.size and losses.min() >= 0 and losses.max() > 20 * losses.min():
        ax.set_yscale("symlog", linthresh=1)
        ax.set_ylim(bottom=0.8 * losses.min() - 0.05)
    title = "On fresh runs (thick: tied with the best)"
    ax.set(title=title, xlabel=_called(cell, name), ylabel=_called(cell, objective))


def _paths(ax: Axes, lines: list[_Line], name: str) -> None:
    for cell, _, colour, marker in lines:
        sign = -1 if cell.attrs.get("better") == "high" else 1
        winner = (sign * cell.path_loss).min("step").fillna(np.inf).argmin("descent")
        for descent, path in enumerate(cell[f"path_{name}"].values):
            look = "-" if descent == winner else ":"
            ax.plot(path, look, color=colour, marker=marker, markersize=2.5, linewidth=0.9)
    _rescale(ax, "y", np.array([line.cells[f"path_{name}"] for line in lines]))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(title="Descents (solid: the best)", xlabel="step", ylabel=_called(cell, name))


def _curves(panels: list[Axes], ds: xr.Dataset, axes: list[str]) -> None:
    """The optima and their loss along one list: one that sets the problem, if there is one."""
    problem = ds.attrs.get("problem", "").split()
    along = max(axes, key=lambda dim: (ds[dim].dtype.kind in "if", dim in problem, ds.sizes[dim]))
    others = [dim for dim in axes if dim != along]
    names, objective = ds.attrs["parameters"].split(), ds.attrs["objective"]
    numeric = ds[along].dtype.kind in "if"
    ds = ds.sortby(along) if numeric else ds
    x = ds[along].values if numeric else [literal(label(value)) for value in ds[along].values]
    for row, words, colour, marker in _lines(ds, others):
        look: dict[str, Any] = {"color": colour if others else "0.2", "label": words}
        look |= {"marker": marker, "linestyle": "-" if numeric else "none"}
        for ax, name in zip(panels, names, strict=False):
            best = row[f"{name}_opt"].values
            ax.errorbar(
                x, best, abs(row[[f"{name}_low", f"{name}_high"]].to_dataarray() - best), **look
            )
        panels[-1].errorbar(x, _at_best(row, objective), _at_best(row, objective, "_sem"), **look)

    for ax, name in zip(panels, names, strict=False):
        _rescale(
            ax, "y", ds[[f"{name}_{part}" for part in ("low", "opt", "high")]].to_dataarray().values
        )
        ax.set(title="The best value, with its range", ylabel=_called(ds, name))
    panels[-1].set(title="At the best", ylabel=_called(ds, objective))
    panels[-1].set_ylim(bottom=min(0, panels[-1].get_ylim()[0]))
    for ax in panels:
        ax.set_xlabel(_called(ds, along))
        if numeric:
            _rescale(ax, "x", ds[along].values)
        elif max(map(len, x)) * len(x) > 30:
            ax.set_xticks(range(len(x)), x, **SLANTED)
        if ds[along].dtype.kind == "i" and len(x) <= 10:
            ax.set_xticks(x, map(str, x))
            ax.xaxis.set_minor_locator(NullLocator())
    if others:
        panels[-1].legend(title=", ".join(_called(ds, dim) for dim in others))


def _called(ds: xr.Dataset, name: str) -> str:
    return literal(axis_label(ds, name))


def _at_best(cells: xr.Dataset, objective: str, part: str = "") -> xr.DataArray:
    return cells[(objective if objective in cells else f"{objective}_opt") + part]


def _rescale(ax: Axes, which: str, values: np.ndarray) -> None:
    """A logarithmic axis for values that span decades, with a place for 0 if that is among them."""
    values = values[np.isfinite(values)]
    positive = values[values > 0]
    if not positive.size or values.min() < 0 or positive.max() < 50 * positive.min():
        return
    if np.median(np.unique(positive)) > positive.max() / 4:  # Evenly spread, as epsilon is.
        return
    set_scale, axis = (ax.set_xscale, ax.xaxis) if which == "x" else (ax.set_yscale, ax.yaxis)
    if values.min() > 0:
        set_scale("log")
        return
    least = 10 ** np.floor(np.log10(positive.min()) + 1e-9)
    set_scale("symlog", linthresh=least)
    decades = 10 ** np.arange(np.log10(least), np.log10(positive.max()) + 0.01)
    axis.set_ticks([0, *decades[:: -len(decades) // 5]])
    ax.set(**{f"{which}lim": (-0.4 * least, 2 * positive.max())})
