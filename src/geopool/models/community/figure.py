"""How the camps of a replayed run form and merge, and how the shipped experiments are drawn."""

import json
import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from geopool.drawing import COLOUR_BAR, COLOURS, WIDTH, Figure, is_numeric, literal, plain_log_ticks
from geopool.tables.printing import key_values, label

MOST_ROUNDS = 600
MOST_AGENTS = 1000
"""A larger run is drawn from this many rounds, most of them early, and evenly spaced agents."""

VIEWS: dict[str, dict[str, Any]] = {
    "rules": {"x": "pool", "y": "update", "shared": True},
    "scaling": {"x": "scale", "hue": "epsilon", "shared": True},
    "double_counting": {"x": "alpha", "hue": "pool_every", "log": True},
    "speed": {"measure": ["brier", "speed"], "hue": "update", "log": True},
    "networks": {"x": "epsilon", "hue": "network", "by": ["update"], "shared": True},
    "liars": {"x": "liars_share", "y": "update", "shared": True, "stars": False},
}
"""How the shipped experiments are drawn, where that differs from the default."""


def draw(ds: xr.Dataset) -> Figure | None:
    """The camps' paths, each agent's opinion, and the number of camps, by round."""
    if ds.attrs["geopool_kind"] != "replay" or not {"round", "agent", "hypothesis"} <= set(ds.dims):
        return None
    rounds = np.arange(ds.sizes["round"])
    if len(rounds) > MOST_ROUNDS:
        rounds = np.unique(np.geomspace(1, len(rounds), MOST_ROUNDS).round().astype(int)) - 1
    agents = slice(None, None, math.ceil(ds.sizes["agent"] / MOST_AGENTS))
    ds = ds.isel(round=rounds, agent=agents)
    opinions, meaning = _opinions(ds["credences_by_round"].compute())
    when = ds["round"].values

    figure = Figure(figsize=(WIDTH, 6), layout="constrained")
    paths, members, count = figure.subplots(3, sharex=True, height_ratios=(3, 2.2, 1.1))
    paths.set(xscale="log", ylabel=meaning)
    _paths(paths, when, opinions)
    if meaning == "expected bias" and (bias := _true_bias(ds)) is not None:
        truth = paths.step(when, bias, "--", where="mid", color=COLOURS[1], linewidth=0.8)
        paths.legend(truth, ["true bias"], loc="upper right")

    # Sorted by their last opinions first, agents who end in one camp lie side by side.
    order = np.lexsort(opinions.round(3))
    step = when[1] - when[0] if len(when) > 1 else 1
    edges = np.concatenate([[0.75 * when[0]], (when[1:] + when[:-1]) / 2, [when[-1] + step / 2]])
    mesh = members.pcolormesh(edges, np.arange(len(order) + 1), opinions.T[order], rasterized=True)
    members.set(ylabel="agents, by camp", yticks=[])
    figure.colorbar(
        mesh, cax=members.inset_axes((1.015, 0, 0.015, 1), label=COLOUR_BAR), label=meaning
    )

    count.plot(when, ds["camps_by_round"], drawstyle="steps-mid")
    count.set(xlabel="round", ylabel="camps", xlim=edges[[0, -1]], ylim=(0, None))
    count.locator_params("y", integer=True, nbins=4)
    plain_log_ticks(count.xaxis)
    unchecked = ", unchecked" * ds.attrs["check"].startswith("Not")
    cell = key_values(json.loads(ds.attrs["cell"]))
    paths.set_title(literal(f"{cell}: Brier score {float(ds['brier']):.4g}{unchecked}"))
    return figure


def _opinions(credences: xr.DataArray) -> tuple[np.ndarray, str]:
    """One number for each agent's credences, by round and agent, and what it means."""
    hypotheses = credences["hypothesis"]
    if is_numeric(hypotheses):
        return credences.values @ hypotheses.values, "expected bias"
    favourite = credences.values[-1].mean(axis=0).argmax()
    return credences.values[..., favourite], literal(f"credence in {label(hypotheses[favourite])}")


def _true_bias(ds: xr.Dataset) -> np.ndarray | None:
    """By round, if it is known."""
    if "bias" in ds.coords and is_numeric(ds["bias"]) and not ds.coords.get("drift", 0):
        return np.full(ds.sizes["round"], float(ds["bias"]))
    place = ds.get("true_hypothesis_by_round")
    return None if place is None else ds["hypothesis"].values[place.values.astype(int)]


def _paths(axes: Axes, when: np.ndarray, opinions: np.ndarray) -> None:
    """A line for each move that agents make together, which is thicker the more they are."""
    start, end = (np.broadcast_to(x[:, None], opinions[1:].shape) for x in (when[:-1], when[1:]))
    moves = np.stack([start, opinions[:-1], end, opinions[1:]], axis=-1).reshape(-1, 4)
    moves, sizes = np.unique(moves.round(3), axis=0, return_counts=True)
    widths = 0.25 + 3.5 * sizes / opinions.shape[1]
    lines = LineCollection([*moves.reshape(-1, 2, 2)], linewidths=widths, capstyle="round")
    lines.set(color=COLOURS[0], rasterized=len(moves) > 5000)
    axes.add_collection(lines)
    axes.plot(np.full(opinions.shape[1], when[0]), opinions[0], ".", color=COLOURS[0])
