"""Beliefs about the bus, as the wait goes on."""

import xarray as xr

from geopool.drawing import Figure, curves, few_lines, varying


def draw(ds: xr.Dataset) -> Figure | None:
    """Beliefs as the wait goes on."""
    titles = {
        "p_stopped": "Chance that buses have stopped",
        "p_soon": "Chance of a bus soon",
        "further_wait": "Further wait if they run, minutes",
    }
    if "wait" not in (varying(ds, *titles) or ()) or not few_lines(ds, "p_stopped", "wait"):
        return None
    if ds.within.size == 1:
        titles["p_soon"] = f"Chance of a bus within {ds.within.item():g} min"
    return curves(ds, "wait", titles)
