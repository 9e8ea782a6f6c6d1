"""Mixed communities: kinds of agent, each with its share and its own values of some keys.

`kinds=[a,b]` adds keys such as `a_share` and `b_update`. What a kind leaves unset is the
community's value.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from geopool.errors import InputError
from geopool.keys import Key, Number, flag, list_of

OWN = ("update", "c", "scale", "epsilon", "misread", "prior_a", "prior_b")
"""The keys that a kind may set for itself."""

MAX_KINDS = 16


def read_kinds(given: Any) -> tuple[str, ...]:
    """The kinds' names."""
    names = list_of(str)(given)
    for name in names:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", name):
            raise ValueError(f"must be names of letters and digits, not {name!r}")
    if not 2 <= len(set(names)) == len(names) <= MAX_KINDS:
        raise ValueError(f"must list from 2 to {MAX_KINDS} different names, like [a,b]")
    return names


def kind_keys(names: tuple[str, ...], shared: tuple[Key, ...]) -> tuple[Key, ...]:
    """The keys that these kinds add."""
    own = [
        Key("share", None, Number(0, 1), "share of the agents; unset kinds split what is left"),
        Key("listens", None, flag, "false for agents who never pool"),
        *(key for key in shared if key.name in OWN),
    ]
    return tuple(replace(k, name=f"{name}_{k.name}", default=None) for name in names for k in own)


def sources(values: Mapping[str, Any], key: str) -> list[str]:
    """For each kind, the key that gives its value of `key`."""
    own = [f"{name}_{key}" for name in values["kinds"] or ()]
    return [name if values.get(name) is not None else key for name in own] or [key]


def listening(values: Mapping[str, Any]) -> list[bool]:
    """Whether each kind pools."""
    return [values.get(source) is not False for source in sources(values, "listens")]


def assign(values: Mapping[str, Any]) -> np.ndarray:
    """Each agent's kind. Kinds take consecutive agents, rounded by the largest remainder."""
    shares = np.array([values.get(source) for source in sources(values, "share")], float)
    unset, given = np.isnan(shares), np.nansum(shares)
    if given > 1 + 1e-6 or (given < 1 - 2e-3 and not unset.any()):
        listed = ", ".join(f"{n}_share={x:g}" for n, x in zip(values["kinds"], shares, strict=True))
        raise InputError(
            f"the shares must sum to 1, not {given:g}: {listed.replace('nan', 'null')}"
        )
    shares[unset] = max(1 - given, 0) / max(unset.sum(), 1)
    exact = np.round(shares / shares.sum() * values["agents"], 9)
    sizes = exact.astype(int)
    sizes[np.argsort(sizes - exact, kind="stable")[: values["agents"] - sizes.sum()]] += 1
    return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
