"""How often the intervals of `compare`, and the ties of `best_cells`, hold on the real model.

A long sweep stands for all possible runs. Small sweeps are drawn from it, and what is concluded
from each is checked against the long sweep's means.
"""

import itertools
import sys

import numpy as np
import xarray as xr

import geopool
from geopool import intervals


def small_sweeps(long, runs, trials, seed=0):
    """`trials` results of `runs` runs each, along a dimension `trial`."""
    chosen = np.random.default_rng(seed).integers(long.sizes["run"], size=(trials, runs))
    brier = long.brier.drop_vars("run").isel(run=xr.DataArray(chosen, dims=("trial", "run")))
    brier = brier.astype(float).assign_attrs(better="low")
    attrs = long.attrs | {"runs": runs, "measures": "brier"}
    return xr.Dataset({"brier": brier}, attrs=attrs)


def main(trials):
    long = geopool.sweep(agents=5, bias=0.3, c=[0, 0.5, 1], epsilon=[0.5, 1, 2], runs=10_000)
    truth = long.brier_mean
    cells = [{"c": c, "epsilon": e} for c in truth.c.values for e in truth.epsilon.values]
    best = min(cells, key=lambda cell: truth.sel(cell))
    pairs = "Intervals that hold | Second worst pair | Worst pair"
    print(f"| Runs | {pairs} | True best is tied | True best is starred |")
    print("|---|---|---|---|---|---|")
    for runs in (20, 50, 200):
        small = small_sweeps(long, runs, trials)
        held = []
        for one, other in itertools.combinations(cells, 2):
            real = float(truth.sel(one) - truth.sel(other))
            # This is the interval of `compare`, for all the trials at once.
            first, second = small.brier.sel(one).values, small.brier.sel(other).values
            margin = intervals.margin(intervals.paired(first, second), tail=0.025)
            held.append(np.mean(abs((first - second).mean(axis=-1) - real) <= margin))
        marks = geopool.best_cells(small, by="trial").sel(best)
        shares = [np.mean(held), sorted(held)[1], min(held), marks.tied.mean(), marks.best.mean()]
        print(f"| {runs} | {' | '.join(f'{float(share):.1%}' for share in shares)} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4000)
