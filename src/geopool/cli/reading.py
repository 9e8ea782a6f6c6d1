"""What the commands that read one result have in common."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from geopool.analysis.files import OVERWRITE
from geopool.cli.arguments import describe, parse_words
from geopool.errors import InputError
from geopool.keys import Key, text

OUT = Key("out", None, text, "unset is beside the result", "setting")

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


def destination(result: str, keys: dict[str, Any], suffix: str, tag: str = "") -> Path:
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


def usage_of(synopsis: str, about: str, keys: Iterable[Key], writes: str = "") -> str:
    """A command's help. `writes` says what kind of file it makes, if it makes one."""
    if writes:
        keys = [*keys, replace(OUT, help=f"{writes}; {OUT.help}"), OVERWRITE]
    return f"usage: geopool {synopsis}\n\n{about}\n\n{describe(keys)}"
