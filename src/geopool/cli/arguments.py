"""The words of a command line as files and keys, and keys as help."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from geopool.errors import InputError
from geopool.keys import Key

_PAIR = re.compile(r"\+{0,2}([A-Za-z_][\w.]*)=(.*)", re.DOTALL)


def parse_words(words: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """The bare words, and the `key=value` pairs.

    A list is read by Hydra's grammar. Any other value stays text for its key to read, so a path
    needs no second layer of quotes.
    """
    bare, keys = [], {}
    for word in words:
        if pair := _PAIR.fullmatch(word):
            if pair[1] in keys:
                raise InputError(f"{pair[1]} is given twice")
            keys[pair[1]] = _parse_list(word, pair[1]) if pair[2].startswith("[") else pair[2]
        elif word.startswith("-"):
            raise InputError(f"unknown option {word}: write keys as key=value")
        else:
            bare.append(word)
    return bare, keys


def describe(keys: Iterable[Key]) -> str:
    """A line of help for each key, with its default."""
    rows = []
    for key in keys:
        default = str(key.default).lower() if isinstance(key.default, bool) else key.default
        rows.append((f"{key.name}={'' if default is None else default}", key.help))
    width = max(len(pair) for pair, _ in rows) + 2
    return "\n".join(f"  {pair:{width}}{about}" for pair, about in rows)


def _parse_list(word: str, name: str) -> Any:
    from hydra.core.override_parser.overrides_parser import OverridesParser  # noqa: PLC0415
    from hydra.core.override_parser.types import QuotedString  # noqa: PLC0415
    from hydra.errors import HydraException  # noqa: PLC0415

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        return value.text if isinstance(value, QuotedString) else value

    try:
        value = OverridesParser.create().parse_override(word).value()
    except HydraException:
        value = None
    if not isinstance(value, list):
        raise InputError(f"cannot read {word}: write a list like {name}=[0,0.5] or ['a b.csv']")
    return plain(value)
