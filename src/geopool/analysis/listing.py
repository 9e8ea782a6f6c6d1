"""Cells as short tables of text, for the terminal and for the report."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from geopool.analysis.best import Contest, Front, Standing
from geopool.analysis.cells import all_keys, blocks, picked, read, setting, unfinished
from geopool.analysis.groups import Groups
from geopool.analysis.measures import Estimates
from geopool.sweeps.design import POINT
from geopool.sweeps.manifest import RUNS_USED
from geopool.sweeps.sampling import drawn_by
from geopool.sweeps.stopping import stopping_of
from geopool.tables.printing import Listing, estimate, label, left_out, number

FEW = 10
"""With fewer runs than this that differ, the sample says little of how large a difference gets."""


def best_listing(contest: Contest, top: int, most: int, ties: bool = False) -> Listing:
    """The `top` cells of each group, and perhaps its other `ties`, in at most `most` rows."""
    measure, groups = contest.measure, contest.groups
    if groups.largest == 1:
        values = value_listing([measure], most)
        alone = f"No cells compete, since they differ in {' or '.join(map(str, groups.by))}"
        values.notes.extend([f"{alone}: by=[] ranks them all."] * (groups.count > 1))
        return values
    top = min(top, groups.largest, most)
    shortlists, seen, blank = _shortlists(contest, top, most // top, most * ties)
    entries = [(x, n, entry) for x in shortlists for n, entry in enumerate(x.entries)]
    # Where there is no room for every tie, each group gives up its last ones.
    last = sorted(n for _, n, _ in entries)[most] if len(entries) > most else math.inf
    detailed, rows = any(n for _, n, _ in entries), []
    unlisted = sum(max(x.ties - min(last, len(x.entries)), 0) for x in shortlists) * ties
    describe = _describer([measure], groups)
    for shortlist, place, (behind, cell, margin, best, tied) in entries:
        if place < last:
            row = describe(cell)
            if detailed:
                gap = ["", ""] if best else [number(x, margin) for x in (behind, margin)]
                row += [*gap, "best" if best else "tied" if tied else ""]
            others = f"{shortlist.ties - 1:,} of {shortlist.rivals - 1:,}"
            rows.append([*row, others if best else ""])
    header = [*_keys(groups), measure.name, *["behind", "margin", ""] * detailed, "others tied"]
    end = "Lowest" if contest.sign > 0 else "Highest"
    title = f"{end} {measure.name}{where(measure.ds)}{_for_each(groups.by)}{_sampling(measure)}"
    notes = [*left_out(groups.count - seen), f"Tied: {contest.caveat}."]
    notes += [f"There is no room for {unlisted:,} more tied cells."] * (unlisted > 0)
    return Listing(title, header, rows, notes + _gaps(measure, blank))


def front_listing(front: Front, most: int) -> Listing:
    """The cells that may be on a Pareto front, by rising first measure, in at most `most` rows.

    Where a group has more than there is room for, those on the means' front are kept.
    """
    (first, second), groups, cells = front.measures, front.groups, front.standings()
    whole = {dim: slice(0, size) for dim, size in groups.sizes.items()}
    on, tied, repeat = (read(cells[name], whole) for name in ("front", "tied", "repeat"))
    values, group = read(first.mean, whole), groups.numbers(whole)
    listed = np.flatnonzero(tied & ~repeat)
    shown = listed[np.lexsort([values[listed], ~on[listed], group[listed]])][:most]
    shown = shown[np.lexsort([values[shown], group[shown]])]
    describe = _describer(front.measures, groups)
    rows = [[*describe(n), "front" if on[n] else "tied"] for n in shown]
    names = f"{first.name} and {second.name}"
    title = f"Pareto front of {names}{where(first.ds)}{_for_each(groups.by)}{_sampling(first)}"
    blank = bool(first.mean.isnull().any() or second.mean.isnull().any())
    notes = [*left_out(len(listed) - most), f"Tied: {front.caveat}.", *_gaps(first, blank)]
    return Listing(title, [*_keys(groups), first.name, second.name, ""], rows, notes)


def value_listing(measures: Sequence[Estimates], most: int) -> Listing:
    """The first cells of some measures that have the same dimensions."""
    first, count = measures[0], measures[0].template.size
    groups = Groups(first, first.keys)
    places = [groups.place(cell) for cell in range(min(count, most))]
    corner = first.ds.isel({dim: slice(max(at[dim] for at in places) + 1) for dim in groups.sizes})
    describe = _describer([Estimates(corner, measure.name) for measure in measures], groups)
    rows = [describe(cell) for cell in range(len(places))]
    header = [*_keys(groups), *(measure.name for measure in measures)]
    notes = left_out(count - most) + _gaps(first, blank=False)
    return Listing(f"Values{where(first.ds)}{_sampling(first)}", header, rows, notes)


def comparison_listing(found: xr.Dataset, most: int) -> Listing:
    """The differences that `compare` found, in at most `most` rows."""
    about, dims = dict(found.attrs), found.difference.dims
    title = f"{about['measure']} at {about['first']} less {about['measure']} at {about['second']}"
    if two_points := about["first"].startswith(f"{POINT}="):
        # Their keys would make the columns too wide.
        about |= {side: about[side].split()[0] for side in ("first", "second")}
    random = about["method"] in ("paired", "unpaired")
    keys, rows = all_keys(found, dims), []
    for cell in range(min(found.difference.size, most)):
        at = np.unravel_index(cell, found.difference.shape) if dims else ()
        row = {
            name: values.values[at].item() for name, values in found.items() if values.dims == dims
        }
        place = [label(found[x].values[at[dims.index(found[x].dims[0])]]) for x in keys]
        first, second, difference, low, high = (
            number(row[name], row.get("sem", math.nan))
            for name in ("first", "second", "difference", "low", "high")
        )
        needed = row.get("runs_needed", math.nan)
        doubt = [f"{low} to {high}", f"{needed:,.0f}" if math.isfinite(needed) else "-"]
        rows.append([*place, first, second, difference, *doubt * random, _verdict(row, about)])

    level, count = f"{100 * about['level']:g}%", found.difference.size
    header = [*map(str, keys), about["first"], about["second"], "difference"]
    header += [f"{level} interval", "runs needed"] * random
    notes = left_out(count - most)
    count = int(found.difference.count())
    notes += [f"All {count:,} intervals hold together at {level}."] * (random and count > 1)
    if any(row[-1] == "equal in every run" for row in rows):
        share = 1 - (1 - about["level"]) ** (1 / int(Estimates(found, "difference").used.min()))
        notes.append(
            f"Settings equal in all these runs may differ in up to {100 * share:.2g}% of runs."
        )
    notes += [*[_tally(found, about)] * (count > most), *unfinished(found).values()]
    runs = Estimates(found, "difference").sampling
    method = {
        "paired": f" ({runs} {'paired ' * (not (two_points and drawn_by(about)))}runs)",
        "unpaired": f" ({runs} runs, unpaired, since the runs were not kept)",
        "one run": " (one run, which gives no interval)",
        "exact": "",
    }[about["method"]]
    return Listing(title + where(found) + method, [*header, ""], rows, notes)


def stopping_note(ds: xr.Dataset) -> str:
    """What stopping early saved, and how many cells were still going at the last run."""
    if not (rule := stopping_of(ds.attrs)):
        return ""
    used, most = ds[RUNS_USED].values, rule.looks[-1]
    going = int((used == most).sum())
    rest = (
        f"{going:,} of {used.size:,} cells took them all" if going else "every cell stopped early"
    )
    if going and rule.sem and not rule.compares:
        short = int((ds[f"{rule.measure}_sem"] > rule.sem).sum())
        rest += f", and {short:,} are still above sem={rule.sem:g}: raise runs" * (short > 0)
    return f"Cells had {used.mean():,.0f} of at most {most:,} runs on average: {rest}."


def _tally(found: xr.Dataset, about: Mapping[Any, Any]) -> str:
    """How many cells each setting wins."""
    higher, lower = (int((found.settled & (x * found.difference > 0)).sum()) for x in (1, -1))
    first, second = (lower, higher) if about["better"] == "low" else (higher, lower)
    return (
        f"Of {found.difference.size:,} cells, {about['first']} is "
        f"{'better' if about['better'] else 'higher'} in {first:,} and {about['second']} in "
        f"{second:,}. The other {found.difference.size - first - second:,} are not settled."
    )


def _verdict(row: Mapping[Any, Any], about: Mapping[Any, Any]) -> str:
    differing = row.get("runs_differing", math.inf)
    if math.isnan(row["first"]) or math.isnan(row["second"]):
        return "no value"
    if differing == 0:
        return "equal in every run"
    if row["settled"]:
        first_wins = (row["difference"] < 0) == (about["better"] == "low")
        winner = about["first" if first_wins else "second"]
        return f"{winner} is {'better' if about['better'] else 'higher'}"
    if about["method"] == "exact":
        return "equal" if math.isfinite(row["difference"]) else ""
    rare = differing < min(FEW, row.get(RUNS_USED, about["runs"]) / 2)
    return f"not settled; only {differing} of the runs differ" if rare else "not settled"


def notice(measure: Estimates) -> str:
    """For an output of 0 or 1 that users must hear of: how often it is 1, if it ever is."""
    if not (words := measure.attrs.get("notice", "").rstrip(".")):
        return ""
    most, fewest, cells, worst, start = 0, math.inf, 0, 0, 0
    for block in blocks(measure.sizes):
        counts = np.rint(read(measure.mean, block) * read(measure.counts, block))
        if (here := np.fmax.reduce(counts)) > most:
            most, worst = int(here), start + int(np.nanargmax(counts))
        fewest = np.fmin(fewest, np.fmin.reduce(counts))
        cells, start = cells + int((counts > 0).sum()), start + len(counts)
    if not most:
        return ""
    if measure.method == "exact":
        return f"In {cells:,} of {start:,} cells, {words}."
    place = Groups(measure, []).place(worst)
    cell = setting(measure.template.isel(place), measure.keys)
    runs = int(measure.used.isel(place, missing_dims="ignore"))
    where = f" That is at {cell}, and no cell has more." * bool(fewest < most)
    return f"In {most:,} of {runs:,} runs, {words}.{where}"


@dataclass
class _Shortlist:
    """A group's leading cells so far, and how many of its cells are tied."""

    rivals: int
    ties: int = 0
    entries: list[Any] = field(default_factory=list)

    def add(self, standing: Standing, members: np.ndarray, top: int, ties: int) -> None:
        """Keep the `top` cells, and up to so many that are tied."""
        ranks = np.where(standing.best[members], -1, standing.behind[members])
        order = np.argsort(ranks, kind="stable")
        tied = standing.tied[members][order]
        near = np.union1d(order[:top], order[tied][:ties])
        fields = standing.cell, standing.margin, standing.best, standing.tied
        chosen = members[near]
        found = zip(ranks[near], *(x[chosen] for x in fields), strict=True)
        ranked = sorted([*self.entries, *found])
        self.entries = ranked[:top] + [entry for entry in ranked[top:] if entry[-1]][:ties]
        self.ties += int(standing.tied[members].sum())


def _shortlists(
    contest: Contest, top: int, room: int, ties: int
) -> tuple[list[_Shortlist], int, bool]:
    """Those of the first groups with values, the groups dealt with, and whether any cell is NaN."""
    found: dict[int, _Shortlist] = {}
    blank, empty = False, 0
    for numbers, parts in contest.groups.passes():
        filled = np.zeros(len(numbers), bool)
        for standing in contest.judge(numbers, parts):
            missing = np.isnan(standing.behind)
            blank |= bool(missing.any())
            ranked = np.flatnonzero(~missing & ~standing.repeat)
            group = standing.group[ranked]
            filled[group - numbers.start] = True
            for each in np.flatnonzero(filled)[:room] + numbers.start:
                if len(members := ranked[group == each]):
                    rivals = int(standing.rivals[members[0]])
                    found.setdefault(int(each), _Shortlist(rivals)).add(
                        standing, members, top, ties
                    )
        empty += int((~filled).sum())
        if len(found) >= room:
            break
    kept = [found[each] for each in sorted(found)[:room]]
    return kept, len(kept) + empty, blank


def _keys(groups: Groups) -> list[str]:
    return [*map(str, all_keys(groups.measure.ds, groups.sizes))]


def _describer(measures: Sequence[Estimates], groups: Groups) -> Callable[[int], list[str]]:
    """What gives a numbered cell's keys, and then its estimates."""
    keys = {name: measures[0].ds[name] for name in _keys(groups)}
    estimates = [[x for x in (each.mean, each.sem) if x is not None] for each in measures]

    def describe(cell: int) -> list[str]:
        place = groups.place(cell)

        def here(values: xr.DataArray | xr.Variable) -> np.ndarray:
            variable = values.variable if isinstance(values, xr.DataArray) else values
            return variable.isel(place, missing_dims="ignore").values

        ignored = [name for name, x in groups.ignored.items() if here(x)]
        row = ["any" if name in ignored else label(here(x)) for name, x in keys.items()]
        return row + [estimate(*(float(here(x)) for x in parts)) for parts in estimates]

    return describe


def _gaps(measure: Estimates, blank: bool) -> list[str]:
    """Notes of what a table lacks."""
    notes = ["Cells with no value (NaN) are left out."] * blank
    notes += ["Each mean is over the runs that have a value."] * measure.has_blanks
    return [*notes, *unfinished(measure.ds).values()]


def where(ds: xr.Dataset) -> str:
    """What a title says of the cells that were picked."""
    return f" where {picked(ds)}" if picked(ds) else ""


def _for_each(by: Sequence[Hashable]) -> str:
    return f" for each {' and '.join(map(str, by))}" if by else ""


def _sampling(measure: Estimates) -> str:
    return f" (mean ± standard error of {measure.sampling} runs)" if measure.has_errors else ""
