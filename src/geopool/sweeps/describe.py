"""From a plan to the layout of its result, and to the identity that sets it apart from others."""

import inspect
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from geopool.keys import Named, coordinate
from geopool.results import CODE, provenance
from geopool.sweeps.config import Config
from geopool.sweeps.layout import Layout, digest
from geopool.sweeps.plan import Plan


def describe(plan: Plan, device: Any) -> Layout:
    """The layout of a plan's result."""
    config, known = plan.config, identity(plan)
    coords = {name: coordinate(axis) for name, axis in config.axes.items()} | plan.labels
    for name, key in config.keys.items():
        if key.role != "setting" and config.values.get(name) is not None:
            coords[name] = coordinate([config.values[name]]).reshape(())
    attrs = provenance("sweep", config.recipe(), device) | {
        "platform": plan.platform,
        "model": config.model.name,
        "experiment": config.values["experiment"] or "",
        "measures": " ".join(plan.outputs),
        "runs": plan.runs,
        "identity": json.dumps(known),
    }
    summarised = plan.random and not config.keep_runs
    return Layout(known, plan.grid, plan.outputs, coords, attrs, plan.random, summarised)


def identity(plan: Plan) -> dict[str, str]:
    """A digest of each thing that decides a run's result.

    Files count by what they hold and not by where they are, so a folder can be moved.
    """
    config = plan.config
    code = [block.kernel.variant for block in plan.blocks]
    if not any(code):
        code = [_source(config)]
    facts = {"model": config.model.name, "model version": config.model.version}
    facts |= {name: _content(value) for name, value in config.deciding().items() if name != "runs"}
    # Blocks and tiles are numbered along the axes, whose order follows the model's keys.
    facts |= {CODE: [code, list(config.axes)]}
    return {name: digest(fact) for name, fact in facts.items()}


def _source(config: Config) -> str:
    """What can be seen of the code of a user's model that gives no digest of its own."""
    path, build = Path(config.model_source.rpartition(":")[0]), config.model.build
    if path.suffix == ".py":
        return digest(path.read_bytes())
    if not getattr(build, "__module__", "").startswith("geopool."):
        with suppress(OSError, TypeError):
            return inspect.getsource(build)
    return ""


def _content(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return [value.dtype.kind, digest(value.tobytes())]
    if isinstance(value, list | tuple):
        return [_content(item) for item in value]
    if isinstance(value, Named):
        return [value.label, value.digest]
    return value
