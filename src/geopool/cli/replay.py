"""`geopool replay`."""

from collections.abc import Sequence

from geopool.analysis.cells import replayed
from geopool.analysis.replay import EVERY, RUN, RUN_CODE, replay
from geopool.cli.reading import destination, read_words, usage_of
from geopool.errors import GeopoolError
from geopool.figures.plot import plot


def usage_replay(_: Sequence[str]) -> str:
    """The command's help."""
    about = (
        "Rebuilds one run from the result's own record, and checks it against the stored score.\n"
        "Saves every agent's credences by round, and draws how camps form and merge.\n"
        "Give one value of each dimension, as in: bias=0.3 c=0.5 epsilon=1 run=7"
    )
    return usage_of(
        "replay RESULT key=value ...",
        about,
        [RUN, EVERY, RUN_CODE],
        "a netCDF file, with the figure beside it",
    )


def run_replay(words: Sequence[str]) -> None:
    """Replay a run to a file, and draw it."""
    result, keys = read_words("replay", words)
    out = destination(result, keys, ".nc", tag="-replay")
    rebuilt = replay(result, out, **keys)
    print(f"Replayed {replayed(rebuilt) or 'the only cell'}", rebuilt.attrs["check"], sep="\n")
    print(f"Wrote {out}")
    if rebuilt.sizes:
        figure = out.with_suffix(".png")
        try:
            plot(rebuilt, figure, overwrite=keys.get("overwrite", False))
        except GeopoolError as error:
            raise GeopoolError(f"the figure was not drawn: {error}") from None
        print(f"Drew {figure}")
