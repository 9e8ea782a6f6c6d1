"""The agents' paths in a replayed run, and how the shipped experiment is drawn."""

from typing import Any

import xarray as xr
from matplotlib.lines import Line2D

from geopool.drawing import COLOURS, Figure, mark_levels, paths

VIEWS: dict[str, dict[str, Any]] = {
    "campaigners": {"x": "epsilon", "y": "campaigners", "stars": False, "shared": True},
}


def draw(ds: xr.Dataset) -> Figure | None:
    """Each agent's opinion by round, with the truth and the campaign if they move anyone."""
    if ds.attrs["geopool_kind"] != "replay" or not {"clusters", "rounds_taken"} <= {*ds}:
        return None
    clusters, unfinished = int(ds["clusters"]), ", unfinished" * int(ds.get("unfinished", 0))
    ending = f"{clusters} cluster{'s' * (clusters != 1)} after round {int(ds['rounds_taken']):,}"
    if not (figure := paths(ds, ending + unfinished)):
        return None
    kinds = ds["kind"].values if "kind" in ds.dims else ()
    pulls = [name for name in ("pull", *(f"{kind}_pull" for kind in kinds)) if name in ds.coords]
    shown = {"truth": any(ds[name] for name in pulls), "campaign": ds["campaigners"]}
    mark_levels(figure.axes[0], {name: float(ds[name]) for name in shown if shown[name]})
    figure.axes[0].set_ylabel("opinion")
    if len(kinds):
        lines = [Line2D([], [], color=COLOURS[n % len(COLOURS)]) for n in range(len(kinds))]
        figure.legend(lines, kinds, loc="outside lower center", ncols=min(len(kinds), 6))
    return figure
