"""`geopool merge`."""

from collections.abc import Sequence
from pathlib import Path

from geopool.cli.arguments import describe
from geopool.cli.finish import presenting
from geopool.cli.interrupts import stopping_at_once
from geopool.cli.targets import read_targets
from geopool.cluster.parts import Parts
from geopool.errors import InputError
from geopool.keys import Key, flag
from geopool.sweeps.merge import merge

KEYS = (Key("overwrite", False, flag, "replace a different result", "setting"),)


def usage_merge(_words: Sequence[str]) -> str:
    """How to merge."""
    return (
        "usage: geopool merge FILE.nc [key=value ...]\n\n"
        "Joins the shards of `geopool sweep ... shard=2/8 out=FILE.nc` into FILE.nc.\n"
        f"If any shard is missing, it names it and writes nothing.\n\n{describe(KEYS)}"
    )


def run_merge(words: Sequence[str]) -> None:
    """Merge each result that is named."""
    results, keys = read_targets(words, KEYS)
    if not results:
        raise InputError("name the result to merge: geopool merge FILE.nc")
    with stopping_at_once("The shards are kept."):
        for out in results:
            if parts := Parts.of(out):
                from geopool.cluster.searches import merge_search  # noqa: PLC0415 (needs JAX)

                merge_search(parts, keys["overwrite"])
            else:
                merge_and_show(out, keys["overwrite"])


def merge_and_show(out: Path, overwrite: bool = False) -> None:
    """Merge a sweep's shards, and show its best cells."""
    with presenting(out, overwrite):
        merge(out, overwrite)
