"""The kinds' shares over the generations, who takes over, and any traits."""

import json
import math

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy.special import betaincinv

from geopool.drawing import (
    COLOURS,
    NOTED,
    WIDTH,
    Figure,
    axis_label,
    draw_lines,
    legend_below,
    literal,
    means,
    slices,
    varying,
)

MOST_CELLS = 8

NOTE = "Bands: two standard errors. Bars: exact 95% intervals."


def draw(ds: xr.Dataset) -> Figure | None:
    """A row of panels for each cell, if there are few."""
    dims = varying(ds, "share", "takeover") or set()
    cells = [dim for dim in dims if dim not in ("generation", "kind")]
    rows = math.prod(ds.sizes[dim] for dim in cells)
    if not {"generation", "kind"} <= dims or ds.sizes["kind"] > len(COLOURS) or rows > MOST_CELLS:
        return None
    traits = _traits(ds)
    figure = Figure((WIDTH, 1.7 * rows + 1), layout="constrained")
    widths = [2, *[1.5] * bool(traits), 1.2]
    grid = figure.subplots(rows, len(widths), squeeze=False, sharex="col", width_ratios=widths)
    for (left, *middle, right), (title, cell) in zip(
        grid, slices(ds, "takeover", "kind"), strict=True
    ):
        draw_lines(left, cell, "share", "generation")
        left.set(ylabel="share", ylim=(-0.02, 1.02), xlim=(0, None))
        left.set_title(title, loc="left")
        for panel in middle:
            _draw_traits(panel, cell, traits)
        _draw_takeovers(right, cell)
    for panel in grid[-1, :-1]:
        panel.set_xlabel("generation")
        panel.locator_params("x", integer=True)
    grid[-1, -1].set_xlabel("populations taken over")
    legend_below(figure, grid[0, 0])
    figure.legends[0].set(title=NOTE, gid=NOTED)
    return figure


def _traits(ds: xr.Dataset) -> dict[str, int]:
    """The outputs of the traits that the result still has, each with its kind."""
    kinds, traits = ds["kind"].values.tolist(), json.loads(ds.attrs["config"]).get("traits", ())
    owners = {f"{name}_by_generation": name.partition("_")[0] for name in traits}
    return {x: kinds.index(kind) for x, kind in owners.items() if kind in kinds and varying(ds, x)}


def _draw_traits(panel: Axes, cell: xr.Dataset, traits: dict[str, int]) -> None:
    names = [axis_label(cell, name) for name in traits]
    for name, kind in traits.items():
        draw_lines(panel, cell, name, "generation")
        for artist in (panel.lines[-1], *panel.collections[-1:]):
            artist.set(color=COLOURS[kind])
    panel.set(ylabel=literal(", ".join(names)), ylim=(0, None))


def _draw_takeovers(panel: Axes, cell: xr.Dataset) -> None:
    """Bars with Clopper and Pearson's intervals, which are not empty at 0 or at 1."""
    share, runs = means(cell, "takeover").values, int(cell.get("runs_used", cell.attrs["runs"]))
    if "run" in cell.dims:
        runs = int(cell["takeover"].count("run")[0])
    won = np.rint(share * runs)
    low = np.where(won > 0, betaincinv(won, runs - won + 1, 0.025), 0)
    high = np.where(won < runs, betaincinv(won + 1, runs - won, 0.975), 1)
    names = [literal(kind) for kind in cell["kind"].values]
    errors = {"xerr": abs(np.stack([low, high]) - share[None]), "error_kw": {"linewidth": 0.8}}
    panel.barh(names, share, color=COLOURS[: len(names)], **errors)
    panel.set(xlim=(0, 1), ylim=(len(names) - 0.4, -0.6))
