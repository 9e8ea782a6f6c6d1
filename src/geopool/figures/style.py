"""The look of every figure, and how a figure becomes a file."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from cycler import cycler
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from geopool.analysis.files import require_suffix, writing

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


def style() -> AbstractContextManager[None]:
    """Matplotlib's settings while a figure is built. They are put back afterwards."""
    return mpl.rc_context(_SETTINGS)


def literal(words: object) -> str:
    """A user's text as a label, in which dollar signs do not start mathematics."""
    return str(words).replace("$", r"\$")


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
