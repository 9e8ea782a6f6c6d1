"""A forecast's confidence, its votes and its decisive states."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from geopool.drawing import (
    Figure,
    axis_label,
    draw_lines,
    few_lines,
    is_whole,
    legend_below,
    literal,
    means,
    row_of_panels,
    slices,
    varying,
)

_SHADES = ("0.65", "black")


def draw(ds: xr.Dataset) -> Figure | None:
    """Confidence as the shared error grows, and one forecast's votes and decisive states."""
    axes = varying(ds, "p_win", "distribution", "decisive", "p_state")
    x = next((axis for axis in ("shared_error", "correlation") if axis in (axes or ())), "")
    if axes is None or not (few_lines(ds, "p_win", x) if x else not axes):
        return None
    if "state" not in ds.dims or not is_whole(ds, "votes", 0):
        return None
    figure, panels = row_of_panels(3 if x else 2, 3.1)
    words, first = next(slices(ds, "p_win", x))
    shown = [("", first)]
    if x:
        draw_lines(panels[0], ds, "p_win", x)
        panels[0].set(xlabel=axis_label(ds, x), title="Chance of winning")
        legend_below(figure, panels[0])
        ends = first[x].min().item(), first[x].max().item()
        shown = [(f"{x.replace('_', ' ')} = {end:g}", first.sel({x: end})) for end in ends]

    _totals(panels[-2], shown)
    _decisive(panels[-1], shown)
    panels[-2].set(xlabel="votes", title=f"Chance of at least so many\n{words}".strip())
    panels[-1].set(xlabel="chance", title=f"Decisive states in doubt\n{words}".strip())
    return figure


def _totals(panel: Axes, shown: Sequence[tuple[str, xr.Dataset]]) -> None:
    for (label, cell), colour in zip(shown, _SHADES, strict=False):
        chances = np.nan_to_num(means(cell, "distribution").values)
        at_least = np.cumsum(chances[::-1])[::-1]
        seen = np.flatnonzero((at_least > 1e-4) & (at_least - chances < 1 - 1e-4))
        span = np.arange(seen[0] - 1, seen[-1] + 2)
        heights = np.pad(at_least, 1, constant_values=(1, 0))[span + 1]
        panel.step(span, heights, where="mid", color=colour, label=label)
    needed = cell.needed.item() if "needed" in cell else cell.votes[-1].item() // 2 + 1
    panel.axvline(needed, color="black", ls=":", lw=0.8)
    panel.set(ylim=(0, 1.35 if label else 1.03), yticks=np.linspace(0, 1, 6))
    if label:
        panel.legend(loc="upper left", frameon=True, edgecolor="none", framealpha=1)


def _decisive(panel: Axes, shown: Sequence[tuple[str, xr.Dataset]]) -> None:
    """The ten likeliest. A large state is often decisive however safe it is, so those go last."""
    first = shown[0][1]
    in_doubt = abs(means(first, "p_state") - 0.5) < 0.49
    order = np.argsort(-(means(first, "decisive") + in_doubt).values, kind="stable")
    order = order[: min(int(in_doubt.sum()) or 10, 10)]
    height = 0.8 / len(shown)
    for at, (_, cell) in enumerate(shown):
        places = np.arange(len(order)) + (at + 0.5) * height - 0.4
        panel.barh(places, means(cell, "decisive")[order], height, color=_SHADES[at])
    panel.set_yticks(range(len(order)), [literal(name[:24]) for name in first.state.values[order]])
    panel.invert_yaxis()
