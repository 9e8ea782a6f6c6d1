"""The figure of a sensitivity analysis: a pair of bars for each key."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist

from geopool.drawing import COLOURS, Figure, literal
from geopool.figures.layout import add_key, label_edges, panel_grid, refuse_many, with_panels

NAMES = {"first_order": "alone (first order)", "total": "with others (total)"}


def draw(ds: xr.Dataset, options: Mapping[str, Any]) -> Figure:
    """A panel for each cell of the other dimensions, with the keys by falling total index."""
    ds = ds.expand_dims([dim for dim in ["key"] if dim not in ds.dims])
    panels = {dim: size for dim, size in ds.total.sizes.items() if dim != "key"}
    refuse_many(ds, panels)
    layout = with_panels(panels, options, x=None, y=None, hue=None, shared=True)
    figure, grid = panel_grid(layout, sharex=True, sharey=True)
    figure.set_figheight(1.1 + layout.rows * (0.5 + 0.4 * ds.sizes["key"]))
    ds = ds.sortby(-ds.total.mean([*panels]))
    rows, entries = np.arange(ds.sizes["key"]), dict[str, Artist]()
    for axes, (title, panel) in zip(grid, layout.split(ds), strict=True):
        for (name, words), shift, colour in zip(NAMES.items(), (-0.2, 0.2), COLOURS, strict=False):
            entries[words] = axes.barh(rows + shift, panel[name], 0.36, color=colour)[0]
            axes.hlines(rows + shift, panel[f"{name}_low"], panel[f"{name}_high"], "k", lw=0.8)
        noise = f"{panel.noise.item():.1%} was noise" * bool(ds.noise.any())
        axes.set_title(", ".join(filter(None, [title, noise])))
        axes.set_yticks(rows, [literal(layout.label(key)) for key in ds.key.values])
        axes.set(xlim=(0, 1.05), ylim=(len(rows) - 0.5, -0.5))
    *difference, measure = ds.attrs["measure"].split(" ")
    whose = " ".join([*difference, layout.label(measure)])
    label_edges(grid, layout, f"share of the variance of {whose}", "")
    note = f"Lines: {100 * ds.attrs['level']:g}% intervals, from {ds.attrs['samples']:,} samples."
    add_key(figure, layout, entries, note)
    return figure
