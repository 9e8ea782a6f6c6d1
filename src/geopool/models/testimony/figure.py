"""How the same reports move listeners with different priors."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from geopool.drawing import (
    Figure,
    row_of_panels,
    varying,
)

_FINEST = 400
"""The most values along a side of a map."""


def draw(ds: xr.Dataset) -> Figure | None:
    """The priors at which the same reports widen the difference between two listeners."""
    axes = varying(ds, "p_claim", "p_doubt")
    if axes is None or "prior" not in axes or not axes <= {"prior", "unreliable"}:
        return None
    steps = {axis: slice(None, None, math.ceil(ds.sizes[axis] / _FINEST)) for axis in axes}
    ds = ds[["p_claim", "p_doubt"]].isel(steps).sortby(list(axes)).squeeze().load()
    both = "unreliable" in axes
    figure, panels = row_of_panels(3 if both else 1, 3.3)
    alike = ds.sel(unreliable=1e-6, method="nearest") if both else ds
    second = alike.rename(prior="second")
    widening = _widening(alike, second, abs(alike.prior - second.second))
    most = min(max(10, widening.max().item(), 1 / widening.min().item()), 1e6)
    ratios: dict[str, Any] = {"norm": LogNorm(1 / most, most, clip=True), "cmap": "RdBu_r"}
    mesh = _map(panels[both], widening, "prior", "second", **ratios)
    if widening.min() < 1 < widening.max():
        panels[both].contour(ds.prior, ds.prior, np.log(widening), [0], colors="k", linewidths=0.6)
    panels[both].set(xlabel="one listener's prior", ylabel="the other's prior")
    panels[both].set_title(f"Two listeners, both with\nunreliable = {alike.unreliable.item():.1g}")
    if both:
        marked = alike.isel(prior=ds.sizes["prior"] // 3)
        widening = _widening(ds, marked, abs(ds.prior - marked.prior.item()))
        _map(panels[2], widening, "prior", "unreliable", **ratios)
        panels[2].set_title("Each listener against\nthe one marked ★")
        belief = _map(panels[0], ds.p_claim, "prior", "unreliable", vmin=0, vmax=1)
        panels[0].set_title("Belief in the claim\nafter the reports")
        figure.colorbar(
            belief, ax=panels[0], location="bottom", label="belief in the claim", aspect=12
        )
        for panel in panels[::2]:
            panel.plot(marked.prior, marked.unreliable, "w*", ms=10, mec="k", clip_on=False)
            panel.set(xlabel="prior in the claim", ylabel="prior in an unreliable witness")
    label = "difference in belief, after ÷ before (red widens, blue narrows)"
    figure.colorbar(mesh, ax=panels[both:], location="bottom", label=label, aspect=28)
    return figure


def _widening(first: xr.Dataset, second: xr.Dataset, before: xr.DataArray) -> xr.DataArray:
    """The difference between two listeners' beliefs, as a multiple of what it was."""
    # Near 1, only the complements have the digits.
    sure = first.p_claim + second.p_claim > 1
    after = abs(xr.where(sure, first.p_doubt - second.p_doubt, first.p_claim - second.p_claim))
    return (after / before).clip(1e-300, 1e300)


def _map(panel: Axes, values: xr.DataArray, x: str, y: str, **colours: Any) -> Any:
    edges = []
    for dim, set_scale in ((x, panel.set_xscale), (y, panel.set_yscale)):
        centres = values[dim].values
        spread = centres[0] > 0 and np.ptp(np.diff(centres)) > np.diff(centres).min()
        set_scale("log" if spread else "linear")
        inner = (centres[1:] + centres[:-1]) / 2
        edges.append(np.concatenate([centres[:1], inner, centres[-1:]]))
    return panel.pcolormesh(*edges, values.transpose(y, x), rasterized=True, **colours)
