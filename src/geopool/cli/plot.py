"""`geopool plot`."""

from collections.abc import Sequence

from geopool.analysis.files import OVERWRITE
from geopool.cli.reading import SLICES, destination, out_key, read_words, usage_of
from geopool.figures.plot import KEYS, plot


def usage(_: Sequence[str]) -> str:
    """The command's help."""
    about = (
        "Draws lines, heat maps or panels, to suit the result's dimensions. Two measures, as in\n"
        f"measure=[brier,speed], give their Pareto front.\n{SLICES}\n"
        "In place of RESULT, figure1 to figure4 draw those figures of the paper."
    )
    keys = [*KEYS, out_key("a PNG, PDF or SVG file"), OVERWRITE]
    return usage_of("plot RESULT [key=value ...]", about, keys)


def run(words: Sequence[str]) -> None:
    """Draw a result to a file."""
    result, keys = read_words("plot", words)
    out = destination(result, keys, ".png")
    plot(result, out, **keys)
    print(f"Wrote {out}")
