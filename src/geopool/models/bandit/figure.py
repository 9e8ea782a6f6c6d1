"""The agents' paths in a replayed run, and how the shipped experiments are drawn."""

from typing import Any

import xarray as xr

from geopool.drawing import Figure, mark_levels, paths

ENDINGS = ("true_consensus", "false_consensus", "polarized", "unfinished")

VIEWS: dict[str, dict[str, Any]] = {
    "zollman": {"x": "advantage", "hue": "network", "stars": False, "shared": True},
    "polarization": {"x": "mistrust", "hue": "order", "stars": False, "shared": True},
}


def draw(ds: xr.Dataset) -> Figure | None:
    """Each agent's belief by round, with the level above which it tries the better arm."""
    if ds.attrs["geopool_kind"] != "replay" or not {*ENDINGS, "rounds_taken"} <= {*ds}:
        return None
    ending = max(ENDINGS, key=lambda name: float(ds[name])).replace("_", " ")
    figure = paths(ds, f"{ending} after round {int(ds['rounds_taken']):,}")
    if figure and "lead_by_round" in ds:
        figure.axes[0].set_ylabel("estimated lead of the better arm")
        # The first rounds span the priors, and the rest are decided by far less.
        figure.axes[0].set_xscale("symlog", linthresh=1, linscale=0.3)
        figure.axes[0].set_yscale("symlog", linthresh=float(ds["advantage"]))
        mark_levels(figure.axes[0], {"switch at": 0, "truth": float(ds["advantage"])})
    elif figure:
        figure.axes[0].set(ylabel="credence that the new arm is better", ylim=(-0.02, 1.02))
        mark_levels(figure.axes[0], {"try above": 0.5, "sure above": float(ds["threshold"])})
    return figure
