"""Cells as short tables of text, for the terminal and for the report."""

import heapq
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from geopool.analysis.best import Contest
from geopool.analysis.measures import Estimates
from geopool.tables.printing import Listing, estimate, label, left_out, number

FEW = 10
"""With fewer runs than this that differ, the sample says little of how large a difference gets."""


def best_listing(contest: Contest, top: int, most: int) -> Listing:
    """The `top` cells of each group, in at most `most` rows."""
    measure, rivals = contest.measure, contest.rivals
    if rivals == 1:
        return value_listing([measure], most)
    top, groups = min(top, rivals, most), measure.mean.size // rivals
    shown = min(groups, most // top)
    rows = []
    for entries, ties in _shortlists(contest, top, shown):
        for behind, cell, margin, best, tied in entries:
            row = _describe([measure], contest.sizes, cell)
            if top > 1:
                gap = ["", ""] if best else [number(x, margin) for x in (behind, margin)]
                row += [*gap, "best" if best else "tied" if tied else ""]
            rows.append([*row, f"{ties - 1:,} of {rivals - 1:,}" if best else ""])
    header = [*map(str, contest.sizes), measure.name, *["behind", "margin", ""] * (top > 1)]
    end = "Lowest" if contest.sign > 0 else "Highest"
    title = f"{end} {measure.name}{_for_each(contest.by)}{_sampling(measure)}"
    notes = [*left_out(groups - shown), f"Tied: {contest.caveat}."]
    return Listing(title, [*header, "others tied"], rows, notes)


def front_listing(cells: xr.Dataset, most: int) -> Listing:
    """The cells of a `pareto_front`, by rising first measure, in at most `most` rows."""
    first, second = measures = [Estimates(cells, name) for name in cells.attrs["measures"].split()]
    by = cells.attrs["by"].split()
    sizes = first.grouped_sizes(by)
    front, values = (x.transpose(*sizes).values.ravel() for x in (cells["front"], first.mean))
    on = np.flatnonzero(front)
    ranked = on[np.lexsort([values[on], on // math.prod(list(sizes.values())[len(by) :])])]
    title = f"Pareto front of {first.name} and {second.name}{_for_each(by)}{_sampling(first)}"
    rows = [_describe(measures, sizes, cell) for cell in ranked[:most]]
    header = [*map(str, sizes), first.name, second.name]
    return Listing(title, header, rows, left_out(len(on) - most))


def value_listing(measures: Sequence[Estimates], most: int) -> Listing:
    """The first cells of some measures that have the same dimensions."""
    mean = measures[0].mean
    rows = [_describe(measures, mean.sizes, cell) for cell in range(min(mean.size, most))]
    header = [*map(str, mean.dims), *(measure.name for measure in measures)]
    return Listing(f"Values{_sampling(measures[0])}", header, rows, left_out(mean.size - most))


def _shortlists(contest: Contest, top: int, groups: int) -> list[tuple[list[Any], int]]:
    """For each of the first groups: its leading cells, and how many of its cells are tied."""
    entries: list[list[Any]] = [[] for _ in range(groups)]
    ties = [0] * groups
    for start, standing in contest.scan():
        rows = zip(range(start // contest.rivals, groups), *standing, strict=False)
        for row, (group, behind, margin, best, tied) in enumerate(rows):
            ranks = np.where(best, -1, np.nan_to_num(behind, nan=np.inf, posinf=np.inf))
            count = min(top, len(ranks))
            near = np.flatnonzero(ranks <= np.partition(ranks, count - 1)[count - 1])
            near = near[np.argsort(ranks[near], kind="stable")[:count]]
            cells = start + row * contest.rivals + near
            found = zip(ranks[near], cells, margin[near], best[near], tied[near], strict=True)
            entries[group] = heapq.nsmallest(top, [*entries[group], *found])
            ties[group] += int(tied.sum())
        if start + standing.tied.size >= groups * contest.rivals:
            break
    return list(zip(entries, ties, strict=True))


def _describe(measures: Sequence[Estimates], sizes: Mapping[Hashable, int], cell: int) -> list[str]:
    """A numbered cell's coordinates, and then its estimates."""
    place = np.unravel_index(cell, tuple(sizes.values())) if sizes else ()
    at = dict(zip(sizes, place, strict=True))
    row = [label(measures[0].ds[dim].values[n]) for dim, n in at.items()]
    for measure in measures:
        parts = (x.variable.isel(at) for x in (measure.mean, measure.sem) if x is not None)
        row.append(estimate(*map(float, parts)))
    return row


def _for_each(by: Sequence[Hashable]) -> str:
    return f" for each {' and '.join(map(str, by))}" if by else ""


def _sampling(measure: Estimates) -> str:
    return f" (mean ± standard error of {measure.runs:,} runs)" if measure.has_errors else ""


def comparison_listing(found: xr.Dataset, most: int) -> Listing:
    """The differences that `compare` found, in at most `most` rows."""
    about, dims = found.attrs, found.difference.dims
    random = about["method"] in ("paired", "unpaired")
    rows = []
    for cell in range(min(found.difference.size, most)):
        at = np.unravel_index(cell, found.difference.shape) if dims else ()
        row = {name: values.values[at].item() for name, values in found.data_vars.items()}
        place = [label(found[dim].values[n]) for dim, n in zip(dims, at, strict=True)]
        first, second, difference, low, high = (
            number(row[name], row.get("sem", math.nan))
            for name in ("first", "second", "difference", "low", "high")
        )
        needed = row.get("runs_needed", math.nan)
        doubt = [f"{low} to {high}", f"{needed:,.0f}" if math.isfinite(needed) else "-"]
        rows.append([*place, first, second, difference, *doubt * random, _verdict(row, about)])

    level, count = f"{100 * about['level']:g}%", found.difference.size
    header = [*map(str, dims), about["first"], about["second"], "difference"]
    header += [f"{level} interval", "runs needed"] * random
    notes = left_out(count - most)
    notes += [f"All {count:,} intervals hold together at {level}."] * (random and count > 1)
    method = {
        "paired": f" ({about['runs']:,} paired runs)",
        "unpaired": f" ({about['runs']:,} runs, unpaired, since the runs were not kept)",
        "one run": " (one run, which gives no interval)",
        "exact": "",
    }[about["method"]]
    title = f"{about['measure']} at {about['first']} less {about['measure']} at {about['second']}"
    return Listing(title + method, [*header, ""], rows, notes)


def _verdict(row: dict[Any, Any], about: dict[Any, Any]) -> str:
    differing = row.get("runs_differing", math.inf)
    if differing == 0:
        return "equal in every run"
    if row["settled"]:
        first_wins = (row["difference"] < 0) == (about["better"] == "low")
        winner = about["first" if first_wins else "second"]
        return f"{winner} is {'better' if about['better'] else 'higher'}"
    if about["method"] == "exact":
        return "equal" if math.isfinite(row["difference"]) else ""
    rare = differing < min(FEW, about["runs"] / 2)
    return f"not settled; only {differing} of the runs differ" if rare else "not settled"
