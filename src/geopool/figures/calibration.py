"""The calibration plot of a table of forecasts."""

__lazy_modules__ = ["geopool.forecasts"]

import numpy as np

from geopool.drawing import COLOURS, MARKERS, WIDTH, Figure, literal, style
from geopool.errors import InputError
from geopool.forecasts import Pooled


def draw(pooled: Pooled) -> Figure:
    """How often things happened, against their forecast, for the pools and the best forecasters."""
    if pooled.leaderboard is None or pooled.calibration is None:
        raise InputError("a calibration plot needs a column named outcome, with 1s and 0s")
    board, bins = pooled.leaderboard, pooled.calibration
    is_pool = board["kind"] != "forecaster"
    few = (~is_pool).sum() <= len(COLOURS)
    panels = {"Pools": is_pool, "Forecasters" if few else "The best forecasters": ~is_pool}
    with style():
        figure = Figure(figsize=(WIDTH, 4.4), layout="constrained")
        for axes, (title, chosen) in zip(figure.subplots(1, 2), panels.items(), strict=True):
            entrants = board[chosen].head(len(COLOURS))
            own = [
                bins[(bins["name"] == name) & (bins["kind"] == kind)]
                for name, kind in zip(entrants["name"], entrants["kind"], strict=True)
            ]
            axes.plot([0, 1], [0, 1], color="0.7", linewidth=0.8, linestyle="--")
            lines = []
            for points, colour, marker in zip(own, COLOURS, MARKERS, strict=False):
                x, y = points["probability"], points["frequency"]
                areas = 4 + 90 * np.asarray(points["forecasts"]) / bins["forecasts"].max()
                lines += axes.plot(x, y, color=colour, marker=marker, markersize=2, linewidth=0.9)
                axes.scatter(x, y, areas, color=colour, marker=marker, alpha=0.6, linewidths=0)
            names = [literal(name[:24]) for name in entrants["name"]]
            place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.16)}
            axes.legend(lines, names, ncols=2, markerscale=2.2, **place)
            axes.set(title=title, xlabel="Forecast probability", ylabel="Observed frequency")
            axes.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04))
        figure.suptitle("Calibration. Larger marks hold more forecasts")
    return figure
