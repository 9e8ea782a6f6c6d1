"""What the commands that read one result have in common."""

from collections.abc import Iterable, Sequence
from typing import Any

from geopool.cli.arguments import describe, parse_words
from geopool.errors import InputError
from geopool.keys import Key

SLICES = "A dimension's name picks cells: c=0.5, c=[0,1] or c=0..0.5:0.1."


def read_words(command: str, words: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The result that a command line names, and its keys."""
    bare, keys = parse_words(words)
    if not bare:
        raise InputError(f"name a result, as in: geopool {command} outputs/figure5.nc")
    if len(bare) > 1:
        raise InputError(f"cannot read {bare[1]!r}: name one result, and write keys as key=value")
    if "result" in keys:
        keys["at.result"] = keys.pop("result")
    return bare[0], keys


def usage_of(synopsis: str, about: str, keys: Iterable[Key]) -> str:
    """A command's help."""
    return f"usage: geopool {synopsis}\n\n{about}\n\n{describe(keys)}"
