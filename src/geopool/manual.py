"""The keys that a command or a function takes, as text for its help."""

__lazy_modules__ = [
    "geopool.config",
    "geopool.sweeps.config",
    "geopool.sweeps.evolve",
    "geopool.tuning.problem",
]

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from geopool.config import Request
from geopool.keys import describe
from geopool.sweeps.config import Config, resolve
from geopool.sweeps.evolve import resolve_evolution
from geopool.tuning.problem import resolve_search


def sweep_keys(config: "Config") -> str:
    """The keys of the chosen model."""
    return f"model={config.model.name}: {config.model.help}\n{describe(config.keys.values())}"


def search_keys(config: "Config", given: Mapping[str, Any]) -> str:
    """The keys of a search, and then those of the chosen model."""
    defaults = {**config.model.search.defaults(given), "runs": None}
    keys = [
        replace(key, default=defaults.get(name, key.default))
        for name, key in config.keys.items()
        if name not in config.values["parameter"]
    ]
    own = [key.name for key in keys].index("parameter")
    return (
        f"The search:\n{describe(keys[own:])}\n\n"
        f"model={config.model.name}: {config.model.help}\n{describe(keys[:own])}"
    )


def evolution_keys(config: "Config") -> str:
    """The keys of selection, and then those of the model that plays."""
    base, own = config.values["base"].value, config.model.keys
    keys = [key for key in config.keys.values() if key not in own]
    return f"Selection:\n{describe(own)}\n\nbase={base.name}: {base.help}\n{describe(keys)}"


_STUDIES: dict[str, Callable[[], str]] = {
    "sweep": lambda: sweep_keys(resolve(Request({}))),
    "tune": lambda: search_keys(resolve_search(Request({})), {}),
    "evolve": lambda: evolution_keys(resolve_evolution(Request({}))),
}


@cache
def with_keys[T: Callable[..., Any]](function: T) -> T:
    """A public function, whose docstring now ends with its keys: a study's, or its module's."""
    name = function.__name__
    if name in _STUDIES:
        others = f"For another model's keys: geopool {name} model=NAME --help"
        listed = f"{_STUDIES[name]()}\n\n{others}"
    elif keys := getattr(sys.modules[function.__module__], "KEYS", ()):
        listed = f"Keys:\n{describe(keys)}"
    else:
        return function
    function.__doc__ = f"{inspect.getdoc(function)}\n\n{listed}"
    return function
