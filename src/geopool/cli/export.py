"""`geopool export`."""

from collections.abc import Sequence

from geopool.analysis.export import KEYS, export
from geopool.cli.reading import SLICES, destination, read_words, usage_of


def usage_export(_: Sequence[str]) -> str:
    """The command's help."""
    about = f"Writes a tidy table, with a row for each run.\n{SLICES}"
    return usage_of("export RESULT [key=value ...]", about, KEYS, "a .csv or .parquet file")


def run_export(words: Sequence[str]) -> None:
    """Write a result as a table."""
    result, keys = read_words("export", words)
    out = destination(result, keys, ".csv")
    print(f"Wrote {out}, with the columns {', '.join(export(result, out, **keys))}")
