"""The keys that a search has besides those of a sweep, and the defaults in which it differs."""

from typing import Any

import numpy as np

from geopool.keys import Key, Number, is_axis, list_of, one_of, text

MAX_PARAMETERS = 3
MAX_RUNS = 200_000

OPTIMIZERS = ("lbfgs", "adam", "adabelief", "rmsprop", "sign_sgd")
"""Each is a function of optax."""

DEFAULTS = {"bias": "even", "truth": "even", "epsilon": 2}

REFUSED = {
    "flips": "a search reports on fresh flips, which one recording cannot give",
    "record_every": "sweep the best cell to see its rounds",
}
"""The keys of a sweep that a search cannot use, and why."""

TAKEN = ("start", "descent", "step", "loss", "ending", "converged", "evaluations")
"""The names in a result that a parameter of a user's rule would collide with."""


def usual_runs(agents: int) -> int:
    """The default `runs`. A larger community averages away more of its own noise.

    >>> [usual_runs(agents) for agents in (2, 50, 200, 10_000)]
    [1100, 550, 220, 110]
    """
    return 1100 if agents <= 5 else min(max(44_000 // agents, 110), 550)


def _read_parameters(given: Any) -> tuple[str, ...]:
    names = list_of(text)(given)
    if not 1 <= len(set(names)) == len(names) <= MAX_PARAMETERS:
        raise ValueError(f"must name from 1 to {MAX_PARAMETERS} different keys, like [c,epsilon]")
    return names


def _read_bounds(given: Any) -> tuple[tuple[float, ...], ...]:
    """A pair for each parameter, or an empty one where it keeps its default."""
    given = given.tolist() if isinstance(given, np.ndarray) else given
    nested = isinstance(given, list | tuple) and any(map(is_axis, given))
    pairs = tuple(list_of(Number())(pair) for pair in (given if nested else [given]))
    for pair in pairs:
        if len(pair) not in (0, 2):
            raise ValueError(f"must be [low,high], or a list of such pairs, not {given}")
        if pair and pair[0] >= pair[1]:
            raise ValueError(f"must have low below high, not [{pair[0]:g},{pair[1]:g}]")
    return pairs


def _setting(name: str, default: Any, parse: Any, about: str) -> Key:
    return Key(name, default, parse, about, "setting")


PARAMETER = _setting("parameter", "c", _read_parameters, "the key to tune, or [c,epsilon]")

SEARCH_KEYS = (
    PARAMETER,
    _setting("objective", "gap", text, "the measure to minimise, such as gap or brier"),
    _setting("bounds", None, _read_bounds, "[low,high], or a pair for each parameter"),
    _setting("optimizer", "lbfgs", one_of(*OPTIMIZERS), ", ".join(OPTIMIZERS)),
    _setting(
        "gradient",
        "auto",
        one_of("auto", "exact", "differences"),
        "exact, differences, or auto for differences where the loss may jump",
    ),
    _setting("starts", None, Number(2, 1000, whole=True), "starts along each parameter"),
    _setting("descents", 3, Number(1, 100, whole=True), "the most basins to descend"),
    _setting("tolerance", 0.005, Number(1e-6, 0.5), "the relative step at which to stop"),
    _setting("max_steps", 50, Number(1, 10_000, whole=True), "the most steps of a descent"),
)
