"""`geopool plot`."""

from collections.abc import Sequence

from geopool.cli.reading import SLICES, destination, read_words, usage_of
from geopool.figures.plot import KEYS, plot


def usage_plot(_: Sequence[str]) -> str:
    """The command's help."""
    about = (
        "Draws lines, heat maps or panels, to suit the result's dimensions. Two measures, as in\n"
        f"measure=[brier,speed], give their Pareto front.\n{SLICES}\n"
        "In place of RESULT, figure1 to figure4 draw those figures of the paper."
    )
    return usage_of("plot RESULT [key=value ...]", about, KEYS, "a PNG, PDF or SVG file")


def run_plot(words: Sequence[str]) -> None:
    """Draw a result to a file."""
    result, keys = read_words("plot", words)
    out = destination(result, keys, ".png")
    plot(result, out, **keys)
    print(f"Wrote {out}")
