"""`geopool compare`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from geopool.analysis.cells import label
from geopool.analysis.compare import KEYS, compare
from geopool.analysis.listing import Listing, as_text, left_out, number
from geopool.cli.arguments import parse_words
from geopool.cli.best import ROWS
from geopool.cli.reading import read_words, usage_of
from geopool.errors import InputError

EXAMPLE = "geopool compare RESULT epsilon=2 c=0 vs c=1"

FEW = 10
"""With fewer runs than this that differ, the sample says little of how large a difference gets."""


def usage_compare(_: Sequence[str]) -> str:
    """The command's help."""
    about = (
        "Gives the first setting's mean less the second's, with an interval and the runs needed\n"
        "to settle it. The second setting takes from the first whatever it does not change, and\n"
        f"there is a row for each value of any dimension that is left open.\n\n  {EXAMPLE}"
    )
    return usage_of("compare RESULT key=value ... vs key=value ...", about, [*KEYS, ROWS])


def run_compare(words: Sequence[str]) -> None:
    """Print the difference between two settings."""
    if list(words).count("vs") != 1:
        raise InputError(f"put vs between two settings, as in: {EXAMPLE}")
    split = words.index("vs")
    result, first = read_words("compare", words[:split])
    bare, second = parse_words(words[split + 1 :])
    for word in bare:
        raise InputError(f"cannot read {word!r}: write keys as key=value")
    options: dict[str, Any] = {}
    for name in (key.name for key in (*KEYS, ROWS)):
        if name in first and name in second:
            raise InputError(f"{name} is given twice")
        options[name] = first.pop(name, second.pop(name, None))
    rows = ROWS.read(options.pop("rows"))
    print(as_text(_listing(compare(result, first, second, **options), rows)))


def _listing(found: xr.Dataset, most: int) -> Listing:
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
