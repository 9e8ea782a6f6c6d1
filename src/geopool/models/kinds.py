"""Kinds of agent, each with its share and its own values of some keys.

`kinds=[a,b]` adds keys such as `a_share` and `b_update`. What a kind leaves unset is the
value that all agents share.
"""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from geopool.errors import InputError
from geopool.keys import Key, Number, list_of
from geopool.models.contract import Job
from geopool.models.draws import uniform

MAX_KINDS = 16

SIZES, PLACES = 0, 2**16
"""The streams of random words that round the kinds' sizes, by their second word, and place them."""

UNPLACED = "kinds have no places"
"""Set in a job's values, it shuffles the kinds in every run, whatever the network and `redraw`."""


def read_kinds(given: Any) -> tuple[str, ...]:
    """The kinds' names."""
    names = list_of(str)(given)
    for name in names:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", name):
            raise ValueError(f"must be names of letters and digits, not {name!r}")
    if not 2 <= len(set(names)) == len(names) <= MAX_KINDS:
        raise ValueError(f"must list from 2 to {MAX_KINDS} different names, like [a,b]")
    return names


KEY = Key("kinds", None, read_kinds, "names of the kinds in a mixed community", "setting")

_ABOUT = "share of the agents; unset kinds split what is left"
SHARE = Key("share", None, Number(0, 1), _ABOUT, "number", leading=True, label="share of agents")


def kind_keys(names: Iterable[str], own: Iterable[Key]) -> tuple[Key, ...]:
    """The keys that these kinds add: for each, its share and its `own` value of some keys."""
    keys = (SHARE, *own)
    return tuple(_of_kind(key, name) for name in names for key in keys)


def _of_kind(key: Key, kind: str) -> Key:
    label = f"{key.label or key.name.replace('_', ' ')} ({kind})"
    return replace(key, name=f"{kind}_{key.name}", default=None, label=label)


def refuse_strangers(given: Iterable[str], names: Collection[str], only: Iterable[str]) -> None:
    """Refuse a key for a kind that does not exist: a share, or another that `only` kinds have."""
    for name in given:
        kind, _, key = name.rpartition("_")
        if kind and kind not in names and key in ("share", *only):
            known = f"the kinds are {', '.join(names)}" if names else f"set kinds=[{kind},others]"
            raise InputError(f"{name} is for a kind called {kind}, and there is none: {known}")


def sources(values: Mapping[str, Any], key: str) -> list[str]:
    """For each kind, the key that gives its value of `key`."""
    own = [f"{name}_{key}" for name in values["kinds"] or ()]
    return [name if values.get(name) is not None else key for name in own] or [key]


def shared_key(values: Mapping[str, Any], name: str, own: Collection[str]) -> str:
    """The key that a kind's share or its `own` value stands in for, or else `name`."""
    kind, _, key = name.partition("_")
    return key if kind in (values["kinds"] or ()) and key in (*own, "share") else name


def draw(
    job: Job, numbers: Mapping[str, np.ndarray], draws: np.ndarray, shuffled: bool = False
) -> np.ndarray:
    """Each agent's kind by [agent, setting × run], or by [agent, 1] if there are no kinds.

    `numbers` holds at least one key's values by setting, and `draws` is `Batch.draws` by setting.
    Kinds take their places at random on a named network, or if they are to be `shuffled` anyway.
    """
    values, agents = job.values, job.values["agents"]
    if values["kinds"] is None:
        return np.zeros((agents, 1), np.int32)
    exact = sizes(values, numbers, len(next(iter(numbers.values()))))
    place = np.arange(agents)[:, None, None]
    if not values["redraw"]:
        ends = largest_remainders(exact).cumsum(axis=0)[:, :, None].repeat(draws.shape[1], axis=2)
    else:
        # One offset rounds every boundary, which gives each kind its share on average.
        ends = np.floor(exact.cumsum(axis=0).round(9)[:, :, None] + uniform(job, draws, SIZES)[1])
    if values.get(UNPLACED) or (values["redraw"] and (shuffled or _on_named_network(values))):
        place = uniform(job, draws, PLACES, agents, 1)[0, :, 0].argsort(0, "stable")
    kind = sum((place >= end).astype(np.int32) for end in ends[:-1])
    return np.reshape(kind, (agents, -1))


def are_drawn(job: Job, shuffled: bool = False) -> bool:
    """Whether `redraw` makes a difference to the kinds."""
    mixed = job.values["kinds"] is not None
    return mixed and (shuffled or _on_named_network(job.values) or not shares_are_whole(job))


def _on_named_network(values: Mapping[str, Any]) -> bool:
    return isinstance(values["network"], str) and values["network"] != "complete"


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
