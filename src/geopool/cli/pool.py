"""`geopool pool`."""

__lazy_modules__ = ["geopool.drawing", "geopool.figures"]

import shutil
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from geopool.cli.arguments import describe, parse_words
from geopool.drawing import FORMATS, save
from geopool.errors import InputError
from geopool.figures import calibration
from geopool.files import require_suffix, writing
from geopool.forecasts import Pooled, read
from geopool.forecasts.certainty import listing
from geopool.forecasts.keys import POOLING, READING, pooling_settings, read_keys
from geopool.forecasts.run import ADVICE, pool_forecasts
from geopool.keys import Key, flag, text
from geopool.tables.printing import aligned, printable
from geopool.tables.writing import SUFFIXES, write_table

FILES = (
    Key("out", None, text, "the CSV, TSV or xlsx file to write; the pools are printed if unset"),
    Key("plot", None, text, "the calibration plot's file, or false; beside out if unset"),
    Key("overwrite", False, flag, "whether to replace files that hold something else"),
)

ROWS = 60
"""The most rows of a table that are printed."""


def usage_pool(_words: Sequence[str]) -> str:
    """The keys."""
    return (
        "usage: geopool pool FILE [key=value ...]\n\n"
        "FILE is CSV, TSV or xlsx. A wide table has a column of questions, then one for each\n"
        "forecaster. A long one has the columns question, forecaster and probability. Either may\n"
        "have option, for questions with several answers, and outcome, to be scored.\n\n"
        + describe((*READING, *POOLING, *FILES))
    )


def run_pool(words: Sequence[str]) -> None:
    """Pool a file, write the pools, and show how they did."""
    bare, keys = parse_words(words)
    if len(bare) != 1:
        raise InputError("give one file of forecasts, as in: geopool pool FILE out=pooled.csv")
    values = read_keys((*READING, *POOLING, *FILES), keys)
    settings = pooling_settings({key.name: keys.get(key.name) for key in POOLING})
    out = values["out"]
    if out is not None:
        require_suffix(out, SUFFIXES)
        source, target = Path(bare[0]).expanduser(), Path(out).expanduser()
        if source.exists() and target.exists() and target.samefile(source):
            raise InputError(f"out={out} is the file of forecasts: choose another")
    forecasts = read(bare[0], **{key.name: keys.get(key.name) for key in READING})
    result, _ = pool_forecasts(forecasts, settings)
    plot = _plot_path(values["plot"], out, result)
    _write(result, out, plot, values["overwrite"])

    names = listing(forecasts.forecasters.tolist(), 10)
    parts = [_wrapped(f"{len(forecasts.questions):,} questions, forecast by {names}.")]
    if out is None:
        parts.append(_shown(result.table.drop(columns="note"), "out=FILE writes them all"))
    parts += _findings(result, settings)
    if written := [str(path) for path in (out, plot) if path]:
        parts.append(f"Wrote {' and '.join(written)}")
    print("\n\n".join(parts))


def _plot_path(given: str | None, out: str | None, result: Pooled) -> str | None:
    """Where the calibration plot goes, if there is one."""
    word = str(given).lower()
    if word == "false" or (given is None and (out is None or result.calibration is None)):
        return None
    if result.calibration is None:
        raise InputError("a calibration plot needs a column named outcome, with 1s and 0s")
    if given is None or word == "true":
        return f"{Path(out).with_suffix('')}-calibration.png" if out else "calibration.png"
    return given


def _write(result: Pooled, out: str | None, plot: str | None, overwrite: bool) -> None:
    """Write the table and the plot. One that exists goes first, so a refusal leaves no new file."""

    def table(path: str) -> None:
        with writing(path, overwrite) as beside:
            write_table(beside, {str(name): x.to_numpy() for name, x in result.table.items()})

    jobs = [] if out is None else [(out, table)]
    if plot is not None:
        if Path(plot).suffix.lower() not in FORMATS:
            raise InputError(f"plot={plot} must be false, or end in: {', '.join(FORMATS)}")
        jobs.append((plot, lambda path: save(calibration.draw(result), path, overwrite)))
    for path, write in sorted(jobs, key=lambda job: not Path(job[0]).expanduser().exists()):
        write(path)


def _findings(result: Pooled, settings: dict[str, Any]) -> list[str]:
    """The leaderboard, the fits and the notes."""
    parts = []
    if (board := result.leaderboard) is not None:
        kept = (board.index < ROWS // 2) | (board["kind"] != "forecaster")
        lines = [_shown(board[kept], "")]
        if not kept.all():
            lines.append(f"… and {(~kept).sum():,} more forecasters")
        lines += [f"brier is {result.brier}.", "log is the mean of −ln p(what happened)."]
        if board["questions"].nunique() > 1:
            lines.append("Means over different questions are not strictly comparable.")
        if result.fits:
            lines.append(f"Fitted pools are scored out of sample, in {settings['folds']} folds.")
        parts.append("\n".join(lines))
    for name, (alpha, weights) in result.fits.items():
        found = [] if alpha is None else [f"alpha {alpha:.3g}"]
        if weights is not None:
            ranked = weights.sort_values(ascending=False, kind="stable").items()
            found.append("weights " + listing([f"{who} {w:.3g}" for who, w in ranked], ROWS // 2))
        parts.append(_wrapped(f"{name}: {'; '.join(found)}"))
    parts += map(_wrapped, result.notes)
    if result.notes:
        parts.append(f"{ADVICE}.")
    if settings["clip"]:
        parts.append(f"Every forecast was clipped to {settings['clip']:g} from 0 and 1.")
    return parts


def _shown(frame: pd.DataFrame, more: str) -> str:
    """The first rows of a table, with its words set to the left."""
    columns, worded = [], []
    for place, (name, column) in enumerate(frame.head(ROWS).items()):
        if column.dtype.kind in "fi":
            digits = ".6f" if column.dtype.kind == "f" and name != "outcome" else ".0f"
            columns.append([str(name), *(f"{x:{digits}}" if x == x else "-" for x in column)])
        else:
            columns.append([str(cell) for cell in (name, *column)])
            worded.append(place)
    rest = [f"… and {len(frame) - ROWS:,} more rows: {more}"] * (len(frame) > ROWS)
    return "\n".join([*aligned(list(zip(*columns, strict=True)), worded), *rest])


def _wrapped(words: str) -> str:
    width = min(shutil.get_terminal_size().columns, 100)
    return textwrap.fill(printable(words), width, subsequent_indent="  ", break_on_hyphens=False)
