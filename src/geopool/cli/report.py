"""`geopool report`."""

from collections.abc import Sequence

from geopool.cli.reading import SLICES, destination, read_words, usage_of
from geopool.figures.report import KEYS, report


def usage_report(_: Sequence[str]) -> str:
    """The command's help."""
    about = f"Writes one interactive HTML page, which works offline.\n{SLICES}"
    return usage_of("report RESULT [key=value ...]", about, KEYS, "an HTML file")


def run_report(words: Sequence[str]) -> None:
    """Write a result as a page."""
    result, keys = read_words("report", words)
    out = destination(result, keys, ".html")
    report(result, out, **keys)
    print(f"Wrote {out}")
