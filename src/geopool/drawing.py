"""The look of every figure, how it becomes a file, and the parts that models' figures share."""

__lazy_modules__ = ["xarray"]

import io
import json
import math
import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.figure
import numpy as np
import xarray as xr
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogLocator, NullLocator

from geopool.files import require_suffix, writing
from geopool.tables.printing import key_values

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
"""Okabe and Ito's palette for colour-blind readers, with grey for its faint yellow."""

MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<")
"""These tell the same lines apart in black and white."""

WIDTH = 7.0
"""The width of a journal's page, in inches."""

FORMATS: dict[str, dict[str, Any]] = {
    ".png": {},
    ".pdf": {"metadata": {"CreationDate": None}},
    ".svg": {"metadata": {"Date": None}},
}
"""With no date in it, the same figure is the same file."""

MOST_PATHS, MOST_STEPS, MOST_PANELS = 500, 2000, 4
"""A larger replay is drawn from evenly spaced paths and steps, and from its first outputs."""

COLOUR_BAR = "<colorbar>"
"""The name that Matplotlib gives to the axes that it makes for a colour bar."""

NOTED = "note"
"""The id of a legend whose title is the figure's note."""

_DASHES = ("-", "--", "-.", ":")

_SETTINGS: dict[Any, Any] = {
    "axes.labelsize": 9,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "figure.figsize": (WIDTH, 4),
    "figure.labelsize": 9,
    "figure.titlesize": 10,
    "font.size": 8,
    "image.cmap": "viridis",
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "savefig.dpi": 200,
    "svg.hashsalt": "geopool",
    "text.usetex": False,
    "xtick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.size": 2.5,
    "ytick.major.width": 0.6,
}


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook shows by itself, with no help from pyplot."""

    def png(self) -> bytes:
        """The picture, as a file would hold it."""
        with style(), io.BytesIO() as file:
            self.savefig(file, format="png")
            return file.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.png(), {"width": round(100 * self.get_figwidth())}


def style() -> AbstractContextManager[None]:
    """Matplotlib's settings while a figure is built. They are put back afterwards."""
    return mpl.rc_context(_SETTINGS)


def literal(words: object) -> str:
    """A user's text as a label, in which dollar signs do not start mathematics."""
    return str(words).replace("$", r"\$")


def axis_label(ds: xr.Dataset, name: Hashable) -> str:
    """What a figure calls one of a result's keys or measures, as its model declared it."""
    name, kind = str(name), ds.attrs.get("geopool_kind")
    declared = json.loads(ds.attrs.get("axis_labels", "{}"))
    stem = re.sub(r"(_by_(round_kind|round|kind|agent|generation))+$", "", name)
    if kind == "compare" and name == "difference" != ds.attrs["measure"]:
        return f"difference in {axis_label(ds, ds.attrs['measure'])}"
    if kind == "tune" and (plain := stem.removesuffix("_opt")) != stem:
        tuned = plain in ds.attrs["parameters"].split()
        return ("best {}" if tuned else "{} at the best").format(axis_label(ds, plain))
    return str(declared.get(name) or declared.get(stem) or stem.replace("_", " "))


def text_width(words: str, font: FontProperties | None = None) -> float:
    """The width of a text's longest line, in inches."""
    measure = text_to_path.get_text_width_height_descent
    return max(measure(x, font or FontProperties(), False)[0] for x in words.split("\n")) / 72


def plain_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis with plain numbers, which also spares parsing any mathematics."""
    low, high = sorted(axis.get_view_interval())
    within = (1,) if high > 300 * low else (1, 3) if high > 30 * low else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=within, numticks=7))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def save(figure: Figure, path: str | Path, overwrite: bool = False) -> None:
    """Write a PNG, PDF or SVG file. A different file is replaced only with `overwrite`."""
    options = FORMATS[require_suffix(path, FORMATS)]
    with style(), writing(path, overwrite) as beside:
        figure.savefig(beside, **options)


def is_numeric(labels: xr.DataArray) -> bool:
    """Whether a coordinate holds numbers."""
    return labels.dtype.kind in "fiu"


def means(ds: xr.Dataset, name: str) -> xr.DataArray:
    """An output's means. Those that are stored may be stale, so any runs are used instead."""
    if name not in ds:
        return ds[f"{name}_mean"]
    if "run" not in ds[name].dims:
        return ds[name]
    return ds[name].astype(float).mean("run", skipna=f"{name}_runs" in ds or "stopping" in ds.attrs)


def varying(ds: xr.Dataset, *names: str) -> set[Hashable] | None:
    """The first output's axes that have several values, or None if any output is missing."""
    if not all(name in ds or f"{name}_mean" in ds for name in names):
        return None
    return {dim for dim, size in _sizes(ds, names[0]).items() if size > 1}


def is_whole(ds: xr.Dataset, dim: str, first: int) -> bool:
    """Whether an axis still counts up from its first value, with no part picked out of it."""
    return dim in ds.dims and np.array_equal(ds[dim], first + np.arange(ds.sizes[dim]))


def few_lines(ds: xr.Dataset, name: str, x: str) -> bool:
    """Whether an output's lines along `x` can each have a colour."""
    return math.prod(_sizes(ds, name).values()) <= len(COLOURS) * ds.sizes[x]


def slices(ds: xr.Dataset, name: str, x: str) -> Iterator[tuple[str, xr.Dataset]]:
    """Each combination of an output's axes other than `x`, with its label."""
    others = {dim: size for dim, size in _sizes(ds, name).items() if dim != x}
    for index in np.ndindex(*others.values()):
        part = ds.isel(dict(zip(others, index, strict=True)))
        words = {dim: part[dim].item() for dim in others}
        labels = (
            v if isinstance(v, str) else f"{axis_label(ds, dim)} = {v:g}"
            for dim, v in words.items()
        )
        yield literal(", ".join(labels)), part


def draw_lines(panel: Axes, ds: xr.Dataset, name: str, x: str) -> None:
    """An output along `x`, with bands of two standard errors: a line for each of its slices."""
    for at, (label, part) in enumerate(slices(ds, name, x)):
        y = means(part, name).sortby(x)
        panel.plot(y[x], y, _DASHES[at % len(_DASHES)], color=COLOURS[at], label=f" {label}")
        if (sem := _errors(part, name)) is not None:
            sem = sem.sortby(x)
            panel.fill_between(y[x], y - 2 * sem, y + 2 * sem, color=COLOURS[at], alpha=0.2, lw=0)


def curves(ds: xr.Dataset, x: str, titles: dict[str, str]) -> Figure:
    """A panel of lines along `x` for each output that has a title."""
    figure, panels = row_of_panels(len(titles), 2.8)
    for panel, (name, title) in zip(panels, titles.items(), strict=True):
        draw_lines(panel, ds, name, x)
        panel.set(xlabel=axis_label(ds, x), title=title, xlim=(ds[x].min(), ds[x].max()))
        panel.set_ylim(bottom=0)
    legend_below(figure, panels[0])
    return figure


def replay_title(ds: xr.Dataset, ending: str = "") -> str:
    """Which run a replay is, how it ended, and a warning if it could not be checked."""
    words = ": ".join(filter(None, [key_values(json.loads(ds.attrs["cell"])), ending]))
    return literal(words + ", unchecked" * ds.attrs["check"].startswith("Not"))


def paths(ds: xr.Dataset, ending: str = "") -> Figure | None:
    """A replay's arrays as paths along their rounds, or else their first axes, in a panel each."""
    arrays = [x for x in ds.data_vars.values() if x.ndim and is_numeric(x[x.dims[0]])]
    arrays = ([x for x in arrays if "round" in x.dims] or arrays)[:MOST_PANELS]
    if ds.attrs["geopool_kind"] != "replay" or not arrays:
        return None
    figure = Figure((WIDTH, 1.4 + 2.2 * len(arrays)), layout="constrained")
    for number, values in enumerate(arrays):
        panel = figure.add_subplot(len(arrays), 1, number + 1)
        along = "round" if "round" in values.dims else values.dims[0]
        _draw_paths(panel, values.transpose(along, ...), ds.get("kind_of"))
        panel.set(xlabel=literal(along), ylabel=literal(axis_label(ds, values.name)))
    figure.axes[0].set_title(replay_title(ds, ending))
    return figure


def _draw_paths(panel: Axes, values: xr.DataArray, kinds: xr.DataArray | None) -> None:
    """Paths take their colours from their kinds, or else from where they start."""
    when = values[values.dims[0]].values
    every = np.asarray(values, float).reshape(len(when), -1)
    steps, some = (
        np.unique(np.linspace(0, size - 1, most).round().astype(int))
        for size, most in zip(every.shape, (MOST_STEPS, MOST_PATHS), strict=True)
    )
    when, heights = when[steps], every[np.ix_(steps, some)].T
    colours: Any = COLOURS[0]
    if kinds is not None and kinds.dims == values.dims[1:]:
        colours = [COLOURS[int(kind) % len(COLOURS)] for kind in kinds.values[some]]
    elif len(some) > 1:
        colours = mpl.colormaps["viridis"](0.9 * heights[:, 0].argsort().argsort() / len(some))
    lines = np.stack(np.broadcast_arrays(when, heights), axis=-1)
    width = float(np.clip(4 / math.sqrt(len(some)), 0.3, 1.3))
    panel.add_collection(LineCollection([*lines], colors=colours, linewidths=width))
    panel.scatter(lines[:, 0, 0], heights[:, 0], s=6 * width, color=colours)
    panel.locator_params("x", integer=when.dtype.kind != "f")


def mark_levels(panel: Axes, levels: dict[str, float]) -> None:
    """A dashed line across a panel at each height, with its name at the right."""
    for name, height in levels.items():
        panel.axhline(height, color=COLOURS[-1], linestyle="--", linewidth=0.8, zorder=0)
        place = panel.get_yaxis_transform()
        panel.text(1.01, height, f"{name} {height:g}", transform=place, va="center")


def row_of_panels(count: int, height: float) -> tuple[Figure, Sequence[Axes]]:
    """A figure of panels side by side. `height` is in inches."""
    figure = Figure((WIDTH if count > 1 else WIDTH * 0.6, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def legend_below(figure: Figure, panel: Axes) -> None:
    """Name a panel's lines below the figure, if there are several."""
    handles, labels = panel.get_legend_handles_labels()
    if len(labels) > 1:
        across = max(int(16 * figure.get_figwidth() / (max(map(len, labels)) + 5)), 1)
        columns = math.ceil(len(labels) / math.ceil(len(labels) / across))
        figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def _sizes(ds: xr.Dataset, name: str) -> dict[Hashable, int]:
    values = ds[name if name in ds else f"{name}_mean"]
    return {dim: size for dim, size in values.sizes.items() if dim != "run"}


def _errors(ds: xr.Dataset, name: str) -> xr.DataArray | None:
    if name not in ds or "run" not in ds[name].dims:
        return ds.get(f"{name}_sem")
    count = ds[name].count("run")
    return ds[name].astype(float).std("run") / (count - 1).where(count > 1) ** 0.5
