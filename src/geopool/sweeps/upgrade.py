"""Building on work that an earlier release stored, once its keys are known to give its numbers."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from geopool.errors import InputError
from geopool.keys import coordinate
from geopool.models import Model
from geopool.results import CODE, differences, occupied, open_result
from geopool.sweeps import format1
from geopool.sweeps.checkpoint import Checkpoint
from geopool.sweeps.config import Config, dimension_rank
from geopool.sweeps.destination import what_differs
from geopool.sweeps.manifest import Arrays, Manifest, digest, fingerprint_of
from geopool.sweeps.plan import Plan, value_content
from geopool.sweeps.stored import coords_of


class DifferentError(InputError):
    """Stored work cannot be built on, for the reason that is the message."""


def upgraded_recipe(model: Model, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that give a result's numbers under the present version of its model."""
    recipe, version = json.loads(attrs["config"]), attrs.get("model_version")
    if version is None:
        stored = json.loads(attrs.get("identity", "{}")).get("model version")
        version = next((n for n in range(model.version) if digest(n) == stored), model.version)
    if version != model.version and (recipe := model.upgrade(recipe, int(version))) is None:
        raise DifferentError("it differs in model version, and the model's numbers have changed")
    return dict(recipe)


def with_format_1(out: Path, config: Config, manifest: Manifest) -> Manifest:
    """The manifest, with the outline of any work in format 1 at `out` that it can take over."""
    found: list[tuple[str, Mapping[str, Any], Arrays]] = []
    with suppress(InputError), open_result(out) as ds:
        if ds.attrs["geopool_format"] == 1 and ds.attrs["geopool_kind"] == "sweep":
            found.append(("a different result", ds.attrs, coords_of(ds)))
    checkpoint = Checkpoint(out)
    if (old := format1.manifest(checkpoint)) and format1.holds_work(checkpoint, [old.fingerprint]):
        found.append(("the unfinished work of a different sweep", old.attrs, old.design.coords))

    migrated = {}
    for what, attrs, coords in found:
        try:
            then = present_manifest(config, attrs, coords)
            if not manifest.contains(then):
                raise DifferentError(what_differs(then, manifest))
            if then.runs == manifest.runs and any(then.runs % job.cycle for job in then.jobs):
                raise DifferentError("its last runs were not spread evenly over the truths")
            migrated[fingerprint_of(json.loads(attrs["identity"]))] = then.outline()
        except DifferentError as error:
            if not config.values["overwrite"]:
                raise occupied(out, f"{what}, from geopool 0.1 ({error})") from None
    return replace(manifest, migrated=migrated)


def present_manifest(config: Config, attrs: Mapping[str, Any], coords: Arrays) -> Manifest:
    """The manifest that a sweep in format 1 would have today, with `config`'s code and tables."""
    identity, recipe = json.loads(attrs["identity"]), json.loads(attrs["config"])
    if identity["model"] != digest(config.model.name):
        raise DifferentError("it differs in model")
    upgraded = upgraded_recipe(config.model, attrs) | {"runs": recipe["runs"]}
    changed = {name for name in upgraded if upgraded[name] != recipe.get(name)}
    old = _config_then(config, upgraded, changed, coords)
    try:
        plan = Plan(old, "cpu")
    except InputError as error:
        raise DifferentError(str(error)) from None

    now = {name: identity.get(name) for name in ("model", "model version")}
    for name, value in old.deciding().items():
        key = old.keys[name]
        if name == "runs" or name in (*changed, *plan.ignored) or key.role == "number":
            now[name] = identity.get(name)
        elif name in identity or value_content(value) != value_content(key.read(None)):
            now[name] = None if value is None else digest(value_content(value))
    now |= {} if config.values["keep_runs"] else {"keep_runs": digest(False)}
    then = plan.manifest()
    if faults := differences(identity, now | {CODE: _code_digest(plan, then)}):
        raise DifferentError(faults)
    return then


def _config_then(
    config: Config, recipe: Mapping[str, Any], changed: set[str], coords: Arrays
) -> Config:
    """A config with a stored sweep's cells. Its choices are found in `config` by their labels."""
    values = {**config.values, **{name: config.keys[name].read(None) for name in config.axes}}
    axes = {}
    for name, present in config.deciding().items():
        key, labels = config.keys[name], coords.get(name, np.array(None))
        if name == "runs" or name in changed or key.role == "number":
            axis = key.read_axis(recipe.get(name))
            chosen = [key.read(recipe.get(name))] if axis is None else axis
        elif name in coords and (labels.ndim or name in config.axes):
            offered = present if name in config.axes else [present]
            by_label = dict(zip(coordinate(offered).astype(str), offered, strict=True))
            if not {*np.atleast_1d(labels).astype(str)} <= by_label.keys():
                raise DifferentError(f"it differs in {name}")
            chosen = [by_label[label] for label in np.atleast_1d(labels).astype(str)]
        else:
            continue
        if labels.ndim:
            axes[name] = chosen
        else:
            values[name] = chosen[0]
    axes = dict(sorted(axes.items(), key=lambda axis: dimension_rank(config.keys[axis[0]])))
    values = {name: value for name, value in values.items() if name not in axes}
    return replace(config, values=values, axes=axes, tabled=(), typed=(), written={})


def _code_digest(plan: Plan, manifest: Manifest) -> str:
    """Format 1's digest of users' code. It had a block for each value of a leading number too."""
    design, keys = plan.design, plan.config.keys
    variants = np.array([plan.built[job.id].kernel.variant for job in manifest.jobs], object)
    by_place = []
    for dim, groups in design.groups.items():
        by_place.append(np.zeros(design.sizes[dim] if dimension_rank(keys[dim]) < 2 else 1, int))
        for number, places in enumerate(groups[1:], 1):
            by_place[-1][places] = number
    variants = variants.reshape([len(groups) for groups in design.groups.values()])
    code = np.ravel(variants[np.ix_(*by_place)]).tolist()
    return digest([code if any(code) else [plan.source], list(design.along)])
