"""`geopool report`."""

from collections.abc import Sequence

from geopool.analysis.files import OVERWRITE
from geopool.cli.reading import SLICES, destination, out_key, read_words, usage_of
from geopool.figures.report import KEYS, report


def usage(_: Sequence[str]) -> str:
    """The command's help."""
    about = f"Writes one interactive HTML page, which works offline.\n{SLICES}"
    keys = [*KEYS, out_key("an HTML file"), OVERWRITE]
    return usage_of("report RESULT [key=value ...]", about, keys)


def run(words: Sequence[str]) -> None:
    """Write a result as a page."""
    result, keys = read_words("report", words)
    out = destination(result, keys, ".html")
    report(result, out, **keys)
    print(f"Wrote {out}")
