"""The commands that read one result: to rank, compare, draw, replay or export its cells."""

# Each imports its own libraries when it runs, since together they take seconds to load.

__lazy_modules__ = [
    "geopool.analysis",
    "geopool.analysis.cells",
    "geopool.analysis.listing",
    "geopool.analysis.measures",
    "geopool.drawing",
    "geopool.figures",
    "geopool.analysis.command",
    "geopool.analysis.findings",
    "xarray",
]

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr

from geopool.analysis import compare, export, replay, sensitivity, table
from geopool.analysis.cells import opened
from geopool.analysis.command import claim, command_for, provenance
from geopool.analysis.findings import sensitivity_listing
from geopool.analysis.listing import (
    comparison_listing,
)
from geopool.analysis.measures import find_measures, measure_names
from geopool.cli.arguments import describe, parse_words
from geopool.drawing import FORMATS
from geopool.errors import GeopoolError, InputError
from geopool.figures import plot, report
from geopool.files import OVERWRITE, require_suffix, save_result
from geopool.keys import Key, text
from geopool.tables.printing import Listing, aligned, as_text, key_values, printable
from geopool.tables.typeset import SUFFIXES, write_listing

OUT = Key("out", None, text, "unset is beside the result", "setting")

EXAMPLE = "geopool compare RESULT epsilon=2 c=0 vs c=1"
SLICES = "A key's name picks cells: c=0.5, c=[0,1] or c=0..0.5:0.1."


def usage_show(_: Sequence[str]) -> str:
    """The command's help."""
    return (
        "usage: geopool show RESULT\n\nPrints how a result was made, and the command that remakes "
        "it.\n`geopool sweep RESULT out=again.nc` runs that command."
    )


def run_show(words: Sequence[str]) -> None:
    """Print a result's provenance and its command."""
    result, keys = _read_words("show", words)
    for name in keys:
        raise InputError(f"show takes no keys: leave out {name}")
    with opened(result) as ds:
        said = claim(ds, find_measures(ds, measure_names(ds)))
        print(*map(str.rstrip, aligned(provenance(ds, ds), left=(0, 1))), "", said, sep="\n")
        print(*map(printable, command_for(ds.attrs).split("\n")), sep="\n")


def usage_best(_: Sequence[str]) -> str:
    """The command's help."""
    about = (
        "Lists the best cells, and marks those that cannot be told from the best.\n"
        f"Two measures, as in measure=[brier,speed], give their Pareto front.\n{SLICES}"
    )
    return _usage_of("best RESULT [key=value ...]", about, table.KEYS)


def run_best(words: Sequence[str]) -> None:
    """Print a result's best cells, or its Pareto front."""
    result, keys = _read_words("best", words)
    out, overwrite = (key.read(keys.pop(key.name, None)) for key in (table.OUT, OVERWRITE))
    with opened(result) as ds:
        listing = table.ranking(ds, keys)
    _present(listing, out, overwrite)


def usage_compare(_: Sequence[str]) -> str:
    """The command's help."""
    about = (
        "Gives the first setting's mean less the second's, with an interval and the runs needed\n"
        "to settle it. The second setting takes from the first whatever it does not change, and\n"
        f"there is a row for each value of any dimension that is left open.\n\n  {EXAMPLE}"
    )
    saved = replace(table.OUT, help=f"{table.OUT.help}, or a .nc file for a result that plot draws")
    keys = [*compare.KEYS, table.ROWS, saved, OVERWRITE]
    return _usage_of("compare RESULT key=value ... vs key=value ...", about, keys)


def run_compare(words: Sequence[str]) -> None:
    """Print the difference between two settings."""
    if list(words).count("vs") != 1:
        raise InputError(f"put vs between two settings, as in: {EXAMPLE}")
    split = words.index("vs")
    result, first = _read_words("compare", words[:split])
    bare, second = parse_words(words[split + 1 :])
    for word in bare:
        raise InputError(f"cannot read {word!r}: write keys as key=value")
    options: dict[str, Any] = {}
    for name in (key.name for key in (*compare.KEYS, table.ROWS, table.OUT, OVERWRITE)):
        if name in first and name in second:
            raise InputError(f"{name} is given twice")
        options[name] = first.pop(name, second.pop(name, None))
    rows, out = (key.read(options.pop(key.name)) for key in (table.ROWS, table.OUT))
    saved = out is not None and require_suffix(out, [".nc", *SUFFIXES]) == ".nc"
    found = compare.compare(result, first, second, out=out if saved else None, **options)
    _present(comparison_listing(found, rows), None if saved else out, options["overwrite"])
    if saved:
        print(f"Wrote {out}")


def usage_sensitivity(_: Sequence[str]) -> str:
    """The command's help."""
    about = (
        "Gives the share of a measure's variance that each sampled key causes, and draws it.\n"
        f"The result is a sweep with design=saltelli, or a comparison made from one.\n{SLICES}"
    )
    keys, writes = [*sensitivity.KEYS, table.ROWS], "a figure, a .tex or .md table, or a .nc file"
    return _usage_of("sensitivity RESULT [key=value ...]", about, keys, writes)


def run_sensitivity(words: Sequence[str]) -> None:
    """Print a result's Sobol' indices, and draw or save them."""
    result, keys = _read_words("sensitivity", words)
    rows = table.ROWS.read(keys.pop(table.ROWS.name, None))
    overwrite = OVERWRITE.read(keys.pop(OVERWRITE.name, None))
    with opened(result) as ds:
        out = _destination(result, keys, ".png", "-sensitivity" + _unfinished_tag(ds))
        suffix = require_suffix(out, [*FORMATS, *SUFFIXES, ".nc"])
        found = sensitivity.sensitivity(ds, **keys)
    print(as_text(listing := sensitivity_listing(found, rows)))
    if suffix == ".nc":
        save_result(found, out, overwrite)
    elif suffix in SUFFIXES:
        write_listing(listing, out, overwrite)
    else:
        plot.plot(found, out, overwrite=overwrite)
    print(f"Wrote {out}")


def usage_plot(_: Sequence[str]) -> str:
    """The command's help."""
    about = (
        "Draws lines, heat maps or panels, to suit the result's dimensions. Two measures, as in\n"
        f"measure=[brier,speed], give their Pareto front.\n{SLICES}\n"
        "In place of RESULT, figure1 to figure4 draw those figures of the paper."
    )
    return _usage_of("plot RESULT [key=value ...]", about, plot.KEYS, "a PNG, PDF or SVG file")


def run_plot(words: Sequence[str]) -> None:
    """Draw a result to a file."""
    result, keys = _read_words("plot", words)
    if result in (*plot.PAPER_FIGURES, *plot.SWEPT_FIGURES):
        out = _destination(result, keys, ".png")
        plot.plot(result, out, **keys)
    else:
        with _source(result, keys, ".png") as (ds, out):
            plot.plot(ds, out, **keys)
    print(f"Wrote {out}")


def usage_replay(_: Sequence[str]) -> str:
    """The command's help."""
    about = (
        "Rebuilds one run from the result's own record, and checks it against the stored score.\n"
        "Saves what each agent holds in each round, and draws their paths.\n"
        "Give one value of each dimension, as in: bias=0.3 c=0.5 epsilon=1 run=7"
    )
    return _usage_of(
        "replay RESULT key=value ...",
        about,
        replay.KEYS,
        "a netCDF file, with the figure beside it",
    )


def run_replay(words: Sequence[str]) -> None:
    """Replay a run to a file, and draw it."""
    result, keys = _read_words("replay", words)
    out = _destination(result, keys, ".nc", tag="-replay")
    rebuilt = replay.replay(result, out, **keys)
    cell = key_values(json.loads(rebuilt.attrs["cell"])) or "the only cell"
    print(f"Replayed {cell}", rebuilt.attrs["check"], sep="\n")
    print(f"Wrote {out}")
    if rebuilt.sizes:
        figure = out.with_suffix(".png")
        try:
            plot.plot(rebuilt, figure, overwrite=keys.get("overwrite", False))
        except GeopoolError as error:
            raise GeopoolError(f"the figure was not drawn: {error}") from None
        print(f"Drew {figure}")


def usage_report(_: Sequence[str]) -> str:
    """The command's help."""
    about = f"Writes one interactive HTML page, which works offline.\n{SLICES}"
    return _usage_of("report RESULT [key=value ...]", about, report.KEYS, "an HTML file")


def run_report(words: Sequence[str]) -> None:
    """Write a result as a page."""
    result, keys = _read_words("report", words)
    with _source(result, keys, ".html") as (ds, out):
        report.report(ds, out, **{"title": Path(result).name, **keys})
    print(f"Wrote {out}")


def usage_export(_: Sequence[str]) -> str:
    """The command's help."""
    about = f"Writes a tidy table, with a row for each run.\n{SLICES}"
    return _usage_of("export RESULT [key=value ...]", about, export.KEYS, "a .csv or .parquet file")


def run_export(words: Sequence[str]) -> None:
    """Write a result as a table."""
    result, keys = _read_words("export", words)
    with _source(result, keys, ".csv") as (ds, out):
        columns = export.export(ds, out, **keys)
    print(f"Wrote {out}, with the columns {', '.join(columns)}")


def _present(listing: Listing, out: str | None, overwrite: Any) -> None:
    """Print a table, and write it too if `out` is set."""
    if out is not None:
        write_listing(listing, out, OVERWRITE.read(overwrite))
    print(as_text(listing) + f"\nWrote {out}" * (out is not None))


def _read_words(command: str, words: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The result that a command line names, and its keys."""
    bare, keys = parse_words(words)
    if not bare:
        raise InputError(f"name a result, as in: geopool {command} outputs/figure5.nc")
    if len(bare) > 1:
        raise InputError(f"cannot read {bare[1]!r}: name one result, and write keys as key=value")
    if "result" in keys:
        keys["at.result"] = keys.pop("result")
    return bare[0], keys


@contextmanager
def _source(result: str, keys: dict[str, Any], suffix: str) -> Iterator[tuple[xr.Dataset, Path]]:
    """A result, and where to write what is made of it. That of a sweep under way is named apart."""
    with opened(result) as ds:
        unfinished, tag = ds.attrs.get("unfinished"), _unfinished_tag(ds)
        points = json.loads(ds.attrs.get("config", "{}")).get("points")
        # The export of design.nc must not take the name of its own design.csv.
        if isinstance(points, str) and Path(points).name == Path(result).with_suffix(suffix).name:
            tag += "-results"
        yield ds, _destination(result, keys, suffix, tag)
    if unfinished:
        print(unfinished)


def _unfinished_tag(ds: xr.Dataset) -> str:
    return "-unfinished" * ("unfinished" in ds.attrs)


def _destination(result: str, keys: dict[str, Any], suffix: str, tag: str = "") -> Path:
    """Take `out` from the keys. Unset, it is named for the result and the keys that are given.

    So a second view of a result does not meet the file of the first.
    """
    if (out := OUT.read(keys.pop("out", None))) is not None:
        return Path(out)
    permissions = ("overwrite", "run_code")
    pairs = [f"{name}={value}" for name, value in keys.items() if name not in permissions]
    plain = (re.sub(r"[^\w.=+-]+", "_", re.sub(r"[\[\]']", "", pair)) for pair in pairs)
    words = "".join(f"-{word}" for word in plain)
    if len(words.encode()) > 80:
        words = "-" + hashlib.sha256(words.encode()).hexdigest()[:8]
    path = Path(result)
    folder = path.parent if path.suffix or path.exists() else Path("outputs")
    return folder / f"{path.stem}{tag}{words}{suffix}"


def _usage_of(synopsis: str, about: str, keys: Iterable[Key], writes: str = "") -> str:
    """A command's help. `writes` says what kind of file it makes, if it makes one."""
    if writes:
        keys = [*keys, replace(OUT, help=f"{writes}; {OUT.help}"), OVERWRITE]
    return f"usage: geopool {synopsis}\n\n{about}\n\n{describe(keys)}"
