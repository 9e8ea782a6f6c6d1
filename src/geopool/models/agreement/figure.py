"""Dialogues, and the disagreement that they leave."""

import numpy as np
import xarray as xr
from matplotlib.ticker import MaxNLocator

from geopool.drawing import (
    COLOURS,
    MARKERS,
    Figure,
    curves,
    few_lines,
    is_whole,
    legend_below,
    row_of_panels,
    varying,
)


def draw(ds: xr.Dataset) -> Figure | None:
    """One dialogue, or how random ones end as the agents' priors part."""
    axes = varying(ds, "disagreement", "disagreement_before", "rounds", "dialogue")
    one = axes == set() and "dialogue_mean" not in ds and is_whole(ds, "round", 1)
    if one and 1 < ds.sizes.get("agent", 0) <= len(COLOURS):
        return _dialogue(ds.squeeze(ds.rounds.dims))
    x = next((axis for axis in ("spread", "worlds", "cells", "agents") if axis in (axes or ())), "")
    if not x or not few_lines(ds, "rounds", x):
        return None
    titles = {
        "disagreement_before": "Disagreement at first",
        "disagreement": "Disagreement in the end",
        "rounds": "Rounds of learning",
    }
    figure = curves(ds, x, titles)
    top = max(panel.get_ylim()[1] for panel in figure.axes[:2])
    for panel in figure.axes[:2]:
        panel.set_ylim(0, top)
    return figure


def _dialogue(ds: xr.Dataset) -> Figure:
    figure, (panel,) = row_of_panels(1, 3)
    said = ds.dialogue.isel(round=slice(int(ds.rounds) + 1))
    agents = ds.sizes["agent"]
    for at, agent in enumerate(ds.agent.values):
        turns = said["round"] + 0.5 * (at / (agents - 1) - 0.5)
        panel.plot(turns, said[:, at], marker=MARKERS[at], ms=5, label=f"agent {agent}")
    shared = np.unique(ds.p_shared.round(9))
    ends = 0.5, len(said) + 0.5
    panel.hlines(shared, *ends, "grey", ":", label="with everyone's evidence")
    panel.set(xlabel="round", ylabel="announced posterior", xlim=ends, ylim=(-0.03, 1.03))
    panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend_below(figure, panel)
    return figure
