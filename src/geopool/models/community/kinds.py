"""Mixed communities: kinds of agent, each with its share and its own values of some keys.

`kinds=[a,b]` adds keys such as `a_share` and `b_update`. What a kind leaves unset is the
community's value.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from geopool.errors import InputError
from geopool.keys import Key, Number, flag, list_of
from geopool.models.contract import Job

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
    about = "share of the agents; unset kinds split what is left"
    own = [
        Key("share", None, Number(0, 1), about, "number", leading=True),
        Key("listens", None, flag, "false for agents who never pool"),
        *(key for key in shared if key.name in OWN),
    ]
    return tuple(replace(k, name=f"{name}_{k.name}", default=None) for name in names for k in own)


def sources(values: Mapping[str, Any], key: str) -> list[str]:
    """For each kind, the key that gives its value of `key`."""
    own = [f"{name}_{key}" for name in values["kinds"] or ()]
    return [name if values.get(name) is not None else key for name in own] or [key]


def shared_key(values: Mapping[str, Any], name: str) -> str:
    """The community's key that a kind's own key stands in for, or else `name`."""
    kind, _, key = name.partition("_")
    return key if kind in (values["kinds"] or ()) and key in (*OWN, "share") else name


def listening(values: Mapping[str, Any]) -> list[bool]:
    """Whether each kind pools."""
    return [values.get(source) is not False for source in sources(values, "listens")]


def check_shares(job: Job) -> None:
    """Refuse shares that cannot sum to 1 at some point of the job."""
    names = [f"{name}_share" for name in job.values["kinds"] or ()]
    given = [name for name in names if job.values[name] is not None]
    most, least = (sign * job.largest(**dict.fromkeys(given, sign)) for sign in (1, -1))
    if most > 1 + 1e-6 or (given and given == names and least < 1 - 2e-3):
        wrong = most if most > 1 + 1e-6 else least
        raise InputError(f"the shares must sum to 1, not {wrong:g}: {' + '.join(given)}")


def shares_are_whole(job: Job) -> bool:
    """Whether every kind has a whole number of agents at every point of the job."""
    given = [x for x in sources(job.values, "share") if job.values.get(x) is not None]
    axes = {job.along.get(name, name): len(job.values[name]) for name in given}
    if set(given) & set(job.tuned) or math.prod(axes.values()) > 10**6:
        return False
    place = dict(zip(axes, np.indices(tuple(axes.values())), strict=True))
    numbers = {x: job.values[x][place[job.along.get(x, x)].ravel()] for x in given}
    return not (sizes(job.values, numbers, math.prod(axes.values())) % 1).any()


def sizes(values: Mapping[str, Any], numbers: Mapping[str, np.ndarray], count: int) -> np.ndarray:
    """The agents that each kind is due, by [kind, point], from its share at `count` points."""
    shares = np.stack([numbers.get(x, np.full(count, np.nan)) for x in sources(values, "share")])
    unset = np.isnan(shares)
    left = np.maximum(1 - np.nansum(shares, axis=0), 0) / np.maximum(unset.sum(axis=0), 1)
    shares = np.where(unset, left, shares)
    return np.round(shares / shares.sum(axis=0) * values["agents"], 9)


def largest_remainders(exact: np.ndarray) -> np.ndarray:
    """Sizes by [kind, point], rounded so as to keep their sum."""
    whole = exact.astype(int)
    rank = np.argsort(whole - exact, axis=0, kind="stable").argsort(axis=0)
    return whole + (rank < np.rint((exact - whole).sum(axis=0)))


def counts(labels: np.ndarray, length: int) -> np.ndarray:
    """From each agent's label by [agent, history]: how many have each, by [label, history]."""
    width = labels.shape[1]
    cells = labels.astype(np.int64) * width + np.arange(width)
    return np.bincount(cells.ravel(), minlength=length * width).reshape(length, width)
