"""Batched sweeps of opinion-pooling models, on CPUs and GPUs."""

import os
from importlib import import_module
from typing import Any

# HDF5's locks fail on NFS and Lustre, and no result is ever written in place.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")

_HOMES = {
    "GeopoolError": "errors",
    "InputError": "errors",
    "open_result": "results",
    "sweep": "sweeps.study",
    "combine": "sweeps.combine",
    "evolve": "sweeps.evolve",
    "tune": "tuning.search",
    "best_cells": "analysis.best",
    "pareto_front": "analysis.best",
    "compare": "analysis.compare",
    "sensitivity": "analysis.sensitivity",
    "replay": "analysis.replay",
    "export": "analysis.export",
    "table": "analysis.table",
    "plot": "figures.plot",
    "report": "figures.report",
}
"""The module of each public name. They load on first use, so that the command starts quickly."""

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("forecasts", "models", "odds", "pooling", "rules"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return import_module(f"{__name__}.manual").with_keys(found)


def __dir__() -> list[str]:
    return __all__
