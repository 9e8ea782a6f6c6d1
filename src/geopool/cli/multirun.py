"""Hydra's `--multirun`: one command line as several, each with a result of its own."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from geopool.errors import InputError
from geopool.sweeps.layout import digest

FLAGS = ("--multirun", "-m")

MAX_COMMANDS = 1000


class Command(NamedTuple):
    """The words of one command, and what is added to its result's name."""

    words: list[str]
    suffix: str = ""


def expand(words: Sequence[str]) -> list[Command]:
    """The command for each combination of `a=1,2`, `a=choice(1,2)` and `a=range(1,3)`."""
    rest = [word for word in words if word not in FLAGS]
    if len(rest) == len(words):
        return [Command(rest)]
    choices = [_alternatives(word) for word in rest]
    if math.prod(map(len, choices)) > MAX_COMMANDS:
        raise InputError(
            f"--multirun makes more than {MAX_COMMANDS:,} sweeps: "
            "write a list like c=[0,0.5,1] to make a key a dimension of one sweep"
        )
    commands = []
    for chosen in itertools.product(*choices):
        swept = [word for word, among in zip(chosen, choices, strict=True) if len(among) > 1]
        commands.append(Command(list(chosen), _suffix(swept)))
    return commands


def _alternatives(word: str) -> list[str]:
    from hydra.core.override_parser.overrides_parser import OverridesParser  # noqa: PLC0415
    from hydra.core.override_parser.types import OverrideType  # noqa: PLC0415
    from hydra.errors import HydraException  # noqa: PLC0415

    try:
        override = OverridesParser.create().parse_override(word)
    except HydraException:
        return [word]  # Such as a path that Hydra would want quoted.
    if not override.is_sweep_override() or override.type == OverrideType.DEL:
        return [word]
    name = override.key_or_group
    if not (override.is_choice_sweep() or override.is_range_sweep()):
        raise InputError(f"--multirun cannot list the values of {word}: write {name}=1,2,3")
    if name == "out":
        raise InputError("out takes one name, to which --multirun adds the values that differ")
    values = itertools.islice(override.sweep_iterator(), MAX_COMMANDS + 1)
    words = [f"{name}={_text(value)}" for value in values]
    if not words or len(set(words)) < len(words):
        raise InputError(f"{word} must list at least one value, and none twice")
    return words


def _text(value: Any) -> str:
    """A value as it would be typed by itself."""
    if isinstance(value, list):
        items = (x.with_quotes() if hasattr(x, "with_quotes") else _text(x) for x in value)
        return f"[{','.join(items)}]"
    if isinstance(value, float):
        return f"{value:.15g}"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(getattr(value, "text", value))


def _suffix(swept: Sequence[str]) -> str:
    """The swept values, safe in a file's name. If that loses anything, a digest makes up for it."""
    exact = "".join(f"_{word}" for word in swept)
    safe = re.sub(r"[^a-z0-9_.=+-]", "-", exact.lower())[:80]
    return safe if safe == exact else f"{safe}_{digest(exact)[:8]}"
