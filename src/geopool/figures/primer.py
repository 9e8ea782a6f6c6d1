"""The figures of the primer's models. Each is None for a result whose shape does not suit it."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from geopool.figures.style import COLOURS, MARKERS, WIDTH, literal

_FINEST = 400
"""The most values along a side of a map."""

_DASHES = ("-", "--", "-.", ":")
_SHADES = ("0.65", "black")


def testimony(ds: xr.Dataset) -> Figure | None:
    """The priors at which the same reports widen the difference between two listeners."""
    axes = _axes(ds, "p_claim", "p_doubt")
    if axes is None or "prior" not in axes or not axes <= {"prior", "unreliable"}:
        return None
    steps = {axis: slice(None, None, math.ceil(ds.sizes[axis] / _FINEST)) for axis in axes}
    ds = ds[["p_claim", "p_doubt"]].isel(steps).sortby(list(axes)).squeeze().load()
    both = "unreliable" in axes
    figure, panels = _panels(3 if both else 1, 3.3)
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
        figure.colorbar(belief, ax=panels[0], location="bottom", label="p_claim", aspect=12)
        for panel in panels[::2]:
            panel.plot(marked.prior, marked.unreliable, "w*", ms=10, mec="k", clip_on=False)
            panel.set(xlabel="prior in the claim", ylabel="prior in an unreliable witness")
    label = "difference in p_claim, after ÷ before (red widens, blue narrows)"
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


def agreement(ds: xr.Dataset) -> Figure | None:
    """One dialogue, or how random ones end as the agents' priors part."""
    axes = _axes(ds, "disagreement", "disagreement_before", "rounds", "dialogue")
    one = axes == set() and "dialogue_mean" not in ds and _whole(ds, "round", 1)
    if one and 1 < ds.sizes.get("agent", 0) <= len(COLOURS):
        return _dialogue(ds.squeeze(ds.rounds.dims))
    x = next((axis for axis in ("spread", "worlds", "cells", "agents") if axis in (axes or ())), "")
    if not x or not _few(ds, "rounds", x):
        return None
    titles = {
        "disagreement_before": "Disagreement at first",
        "disagreement": "Disagreement in the end",
        "rounds": "Rounds of learning",
    }
    label = "spread of the priors" if x == "spread" else x
    figure = _curves(ds, x, label, titles)
    top = max(panel.get_ylim()[1] for panel in figure.axes[:2])
    for panel in figure.axes[:2]:
        panel.set_ylim(0, top)
    return figure


def _dialogue(ds: xr.Dataset) -> Figure:
    figure, (panel,) = _panels(1, 3)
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
    _legend(figure, panel)
    return figure


def election(ds: xr.Dataset) -> Figure | None:
    """Confidence as the shared error grows, and one forecast's votes and decisive states."""
    axes = _axes(ds, "p_win", "distribution", "decisive", "p_state")
    x = next((axis for axis in ("shared_error", "correlation") if axis in (axes or ())), "")
    if axes is None or not (_few(ds, "p_win", x) if x else not axes):
        return None
    if "state" not in ds.dims or not _whole(ds, "votes", 0):
        return None
    figure, panels = _panels(3 if x else 2, 3.1)
    words, first = next(_slices(ds, "p_win", x))
    shown = [("", first)]
    if x:
        _lines(panels[0], ds, "p_win", x)
        label = "correlation between states" if x == "correlation" else "shared error, in points"
        panels[0].set(xlabel=label, title="Chance of winning")
        _legend(figure, panels[0])
        ends = first[x].min().item(), first[x].max().item()
        shown = [(f"{x} = {end:g}", first.sel({x: end})) for end in ends]

    _totals(panels[-2], shown)
    _decisive(panels[-1], shown)
    panels[-2].set(xlabel="votes", title=f"Chance of at least so many\n{words}".strip())
    panels[-1].set(xlabel="chance", title=f"Decisive states in doubt\n{words}".strip())
    return figure


def _totals(panel: Axes, shown: Sequence[tuple[str, xr.Dataset]]) -> None:
    for (label, cell), colour in zip(shown, _SHADES, strict=False):
        chances = np.nan_to_num(_values(cell, "distribution").values)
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
    in_doubt = abs(_values(first, "p_state") - 0.5) < 0.49
    order = np.argsort(-(_values(first, "decisive") + in_doubt).values, kind="stable")
    order = order[: min(int(in_doubt.sum()) or 10, 10)]
    height = 0.8 / len(shown)
    for at, (_, cell) in enumerate(shown):
        places = np.arange(len(order)) + (at + 0.5) * height - 0.4
        panel.barh(places, _values(cell, "decisive")[order], height, color=_SHADES[at])
    panel.set_yticks(range(len(order)), [literal(name[:24]) for name in first.state.values[order]])
    panel.invert_yaxis()


def bus(ds: xr.Dataset) -> Figure | None:
    """Beliefs as the wait goes on."""
    titles = {
        "p_stopped": "Chance that buses have stopped",
        "p_soon": "Chance of a bus soon",
        "further_wait": "Further wait if they run, minutes",
    }
    if "wait" not in (_axes(ds, *titles) or ()) or not _few(ds, "p_stopped", "wait"):
        return None
    if ds.within.size == 1:
        titles["p_soon"] = f"Chance of a bus within {ds.within.item():g} min"
    return _curves(ds, "wait", "minutes waited", titles)


def _values(ds: xr.Dataset, name: str) -> xr.DataArray:
    return ds[f"{name}_mean" if f"{name}_mean" in ds else name]


def _axes(ds: xr.Dataset, *names: str) -> set[Hashable] | None:
    """The first output's axes that have several values, or None if any output is missing."""
    if not all(name in ds or f"{name}_mean" in ds for name in names):
        return None
    return {dim for dim, size in _values(ds, names[0]).sizes.items() if size > 1}


def _whole(ds: xr.Dataset, dim: str, first: int) -> bool:
    """Whether an axis still counts up from its first value, with no part picked out of it."""
    return dim in ds.dims and np.array_equal(ds[dim], first + np.arange(ds.sizes[dim]))


def _few(ds: xr.Dataset, name: str, x: str) -> bool:
    return _values(ds, name).size <= len(COLOURS) * ds.sizes[x]


def _slices(ds: xr.Dataset, name: str, x: str) -> Iterator[tuple[str, xr.Dataset]]:
    """Each combination of an output's axes other than `x`, with its label."""
    others = {dim: size for dim, size in _values(ds, name).sizes.items() if dim != x}
    for index in np.ndindex(*others.values()):
        part = ds.isel(dict(zip(others, index, strict=True)))
        words = {dim: part[dim].item() for dim in others}
        labels = (v if isinstance(v, str) else f"{dim} = {v:g}" for dim, v in words.items())
        yield literal(", ".join(labels)), part


def _lines(panel: Axes, ds: xr.Dataset, name: str, x: str) -> None:
    for at, (label, part) in enumerate(_slices(ds, name, x)):
        y = _values(part, name).sortby(x)
        panel.plot(y[x], y, _DASHES[at % len(_DASHES)], color=COLOURS[at], label=f" {label}")
        if f"{name}_sem" in ds:
            sem = part[f"{name}_sem"].sortby(x)
            panel.fill_between(y[x], y - 2 * sem, y + 2 * sem, color=COLOURS[at], alpha=0.2, lw=0)


def _curves(ds: xr.Dataset, x: str, label: str, titles: dict[str, str]) -> Figure:
    figure, panels = _panels(len(titles), 2.8)
    for panel, (name, title) in zip(panels, titles.items(), strict=True):
        _lines(panel, ds, name, x)
        panel.set(xlabel=label, title=title, xlim=(ds[x].min(), ds[x].max()))
        panel.set_ylim(bottom=0)
    _legend(figure, panels[0])
    return figure


def _panels(count: int, height: float) -> tuple[Figure, Sequence[Axes]]:
    figure = Figure((WIDTH if count > 1 else WIDTH * 0.6, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _legend(figure: Figure, panel: Axes) -> None:
    handles, labels = panel.get_legend_handles_labels()
    if len(labels) > 1:
        across = max(int(16 * figure.get_figwidth() / (max(map(len, labels)) + 5)), 1)
        columns = math.ceil(len(labels) / math.ceil(len(labels) / across))
        figure.legend(handles, labels, loc="outside lower center", ncols=columns)


FIGURES: dict[str, Callable[[xr.Dataset], Figure | None]] = {
    "testimony": testimony,
    "agreement": agreement,
    "election": election,
    "bus": bus,
}
