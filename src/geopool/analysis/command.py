"""The command that makes a result again."""

import json
import re
import shlex
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import yaml

from geopool.keys import Key, Number

LONGEST = 4000
"""Keys that would make a longer command than this go in a file."""

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def command_for(attrs: Mapping[Any, Any]) -> str:
    """Shell commands with every key that decided a result, so that no default is relied on."""
    if attrs["geopool_kind"] != "replay":
        return _command(attrs["geopool_kind"], json.loads(attrs["config"]))
    sweep = _command("sweep", json.loads(attrs["sweep"]) | {"out": "sweep.nc"})
    cell = [f"{name}={value}" for name, value in json.loads(attrs["cell"]).items()]
    return f"{sweep}\n{shlex.join(['geopool', 'replay', 'sweep.nc', *cell])}"


def _command(verb: str, recipe: Mapping[str, Any]) -> str:
    keys = {name: _as_range(value) or value for name, value in recipe.items()}
    line = shlex.join(["geopool", verb, *(f"{name}={_written(x)}" for name, x in keys.items())])
    if len(line) <= LONGEST and not any(map(_has_columns, keys.values())):
        return line
    # Each line starts with a key, a dash or a space, so that none ends the here-document.
    text = yaml.safe_dump(keys, default_flow_style=None, sort_keys=False)
    name = f"keys-{zlib.crc32(text.encode()):08x}.yaml"
    return f"cat > {name} <<'END'\n{text}END\ngeopool {verb} {name}"


def _has_columns(value: Any) -> bool:
    """Whether a value holds a table of named columns, which a command line cannot."""
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_has_columns, value)))


def _written(value: Any, listed: bool = False) -> str:
    if isinstance(value, list):
        return f"[{','.join(_written(item, listed=True) for item in value)}]"
    if not isinstance(value, str):
        return json.dumps(value)
    if not listed or (_PLAIN.fullmatch(value) and value.lower() not in ("null", "inf", "nan")):
        return value
    # Inside Hydra's quotes, only the backslashes that come before a quote are special.
    escaped = re.sub(r"""(\\*)("|\Z)""", lambda m: 2 * m[1] + (m[2] and '\\"'), value)
    return f'"{escaped}"'


def _as_range(values: Any) -> str | None:
    """Evenly rising numbers as a range, if reading it gives exactly those numbers."""
    numbers = isinstance(values, list) and all(type(x) in (int, float) for x in values)
    if not numbers or len(values) < 5 or values[1] <= values[0]:
        return None
    step = float(f"{values[1] - values[0]:.10g}")
    if not np.allclose(np.diff(values), step, 1e-6, 0):
        return None
    words = f"{values[0]:.15g}..{values[-1]:.15g}:{step:.15g}"
    read = Key("axis", None, Number(), "", "number").read_axis(words)
    return words if np.array_equal(np.asarray(read), values) else None
