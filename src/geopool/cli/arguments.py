"""The words of a command line as files and keys."""

from collections.abc import Sequence

from geopool.config import parse_words
from geopool.keys import describe

__all__ = ["VERBS", "describe", "parse_words", "split_verb"]

VERBS = ("sweep", "tune", "evolve")


def split_verb(command: str, words: Sequence[str]) -> tuple[str | None, list[str]]:
    """Which kind of study a command runs, if it says, and its other words."""
    if command in VERBS:
        return command, list(words)
    return (words[0], list(words[1:])) if words and words[0] in VERBS else (None, list(words))
