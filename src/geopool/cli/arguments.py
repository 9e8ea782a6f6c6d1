"""The words of a command line as files and keys, and keys as help."""

from collections.abc import Iterable

from geopool.config import parse_words
from geopool.keys import Key

__all__ = ["describe", "parse_words"]


def describe(keys: Iterable[Key]) -> str:
    """A line of help for each key, with its default."""
    rows = []
    for key in keys:
        default = str(key.default).lower() if isinstance(key.default, bool) else key.default
        rows.append((f"{key.name}={'' if default is None else default}", key.help))
    width = max(len(pair) for pair, _ in rows) + 2
    return "\n".join(f"  {pair:{width}}{about}" for pair, about in rows)
