"""Several sweeps' results as one, which is what one sweep of all their cells would have given."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from geopool.config import Request
from geopool.errors import InputError
from geopool.files import OVERWRITE
from geopool.imports import RUN_CODE, trusting
from geopool.keys import coordinate
from geopool.models import find_model
from geopool.results import CODE, check_destination, differences, open_result, provenance, replacing
from geopool.sweeps import format1
from geopool.sweeps.assemble import Assembly
from geopool.sweeps.config import resolve
from geopool.sweeps.design import POINT, Cells, Design, is_number
from geopool.sweeps.destination import handed_over, result_path
from geopool.sweeps.manifest import JobInfo, Manifest, content, digest
from geopool.sweeps.plan import union_of_labels
from geopool.sweeps.sampling import drawn_by
from geopool.sweeps.store import Store
from geopool.sweeps.stored import VALUES, coords_of, joint_attributes, manifest_of, result_shelves
from geopool.sweeps.upgrade import present_manifest, upgraded_recipe


@dataclass
class _Part:
    """One of the results."""

    name: str
    ds: xr.Dataset
    stored: Manifest
    present: Manifest
    """Its manifest as a sweep would have it today."""

    def attribute(self, name: str) -> Any:
        return json.loads(self.present.attrs[name])

    @cached_property
    def values(self) -> dict[str, list[tuple[Any, Any]]]:
        """For each key that makes a difference to it: each label, with what gives that label."""
        design, recipe = self.stored.design, self.attribute("config")
        recipe |= recipe["points"] if isinstance(recipe.get("points"), dict) else {}
        values = {}
        for key in (key for key, used in self.attribute("keys").items() if used):
            labels = np.atleast_1d(design.coords.get(key, np.array(None))).tolist()
            labels = [None if _word(label) == "null" else label for label in labels]
            sources = recipe.get(key) if key in design.along else [recipe.get(key)]
            # A long range or file of points is recorded as it was given.
            values[key] = [
                *zip(labels, sources if isinstance(sources, list) else labels, strict=True)
            ]
        return values


def combine(
    *results: str | Path | xr.Dataset,
    out: str | Path | None = None,
    overwrite: bool = False,
    run_code: bool = False,
) -> xr.Dataset:
    """Join sweeps that differ only in their cells, and write them to `out` if that is set.

    Together they must fill a grid. A key with one value in each becomes a dimension if they differ
    in it, and tables of points are joined end to end.

    >>> from geopool import sweep
    >>> keys = {"agents": 5, "rounds": 20, "epsilon": "0..2", "runs": 4}
    >>> a, b = (sweep(**keys, c=c) for c in ([0, 1], [0.5, 2]))
    >>> combine(a, b).c.values.tolist()
    [0.0, 0.5, 1.0, 2.0]
    """
    if len(results) < 2:
        raise InputError("name two or more results, as in: geopool combine a.nc b.nc out=c.nc")
    with ExitStack() as stack, trusting(RUN_CODE.read(run_code)):
        parts = []
        for number, result in enumerate(results, 1):
            is_file = not isinstance(result, xr.Dataset)
            ds = stack.enter_context(open_result(result)) if is_file else open_result(result)
            parts.append(_part(str(result) if is_file else f"result {number}", ds))
        store = _joined(parts)
        late = joint_attributes(part.ds.attrs for part in parts)
        if out is None:
            return Assembly(store).in_memory(lambda: late)
        path, recipe = result_path(str(out)), json.loads(store.manifest.attrs["config"])
        check_destination(path, recipe, OVERWRITE.read(overwrite))
        with replacing(path) as beside:
            Assembly(store).to_file(beside, lambda: late)
    return handed_over(path)


def _part(name: str, ds: xr.Dataset) -> _Part:
    if (kind := ds.attrs["geopool_kind"]) != "sweep":
        raise InputError(f"combine joins the results of sweeps, and {name} is from geopool {kind}")
    if "unfinished" in ds.attrs:
        raise InputError(f"{name} is not the finished result of a sweep")
    if "stopping" in ds.attrs:
        raise InputError(f"{name} stopped its cells early: give its sweep the wider axes instead")
    present = None
    if ds.attrs["geopool_format"] == 1:
        model = find_model(json.loads(ds.attrs["config"])["model"])
        config = resolve(Request(upgraded_recipe(model, ds.attrs)))
        present = present_manifest(config, ds.attrs, coords_of(ds))
    stored = manifest_of(ds, present.outline() if present else json.loads(ds.attrs["jobs"]))
    if stored is None:
        raise InputError(f"{name} is an edited copy of a result: combine the result itself")
    return _Part(name, ds, stored, present or stored)


def _joined(parts: Sequence[_Part]) -> Store:
    """The parts' runs under one manifest, or an error that names what keeps them apart."""
    for part in parts[1:]:
        _refuse_different(parts[0], part)
    if any(drawn_by(part.ds.attrs) != drawn_by(parts[0].ds.attrs) for part in parts):
        raise InputError("cannot combine them: they differ in their samples, ranges or design")
    design, recipe = _union(parts)
    runs = max(part.stored.runs for part in parts)
    recipe |= {"runs": runs} if "runs" in recipe else {}
    identity = {name: x for part in parts for name, x in part.present.identity.items()}
    identity |= {key: digest(content(design.coords[key])) for key in design.along}
    outputs = {name: x for part in parts for name, x in part.stored.outputs.items()}
    used = {key for part in parts for key in part.values}
    attrs = {**parts[0].present.attrs, **provenance("sweep", recipe)} | {
        "experiment": "",
        "runs": runs,
        "measures": " ".join(outputs),
        "identity": json.dumps(identity),
        "keys": json.dumps({key: key in used for key in _keys(parts)}),
        "ignored": json.dumps([entry for part in parts for entry in _ignored(part, design)]),
        "combined": json.dumps([json.loads(part.ds.attrs["config"]) for part in parts]),
    }
    labels = union_of_labels([part.stored.labels for part in parts])
    whole: dict[str, Any] = {"outputs": outputs, "labels": labels, "attrs": attrs, "runs": runs}
    manifest = replace(parts[0].stored, design=design, jobs=_jobs(parts, design), **whole)
    shelves = (result_shelves(x.ds, x.stored, format1.runs_in_view(x.stored)) for x in parts)
    store = Store(manifest, since=[shelf for some in shelves for shelf in some])
    if store.left() and any(part.stored.runs < runs for part in parts):
        counts = ", ".join(f"{part.name} has {part.stored.runs:,}" for part in parts)
        raise InputError(f"cannot combine them: they differ in runs ({counts})")
    if store.left():
        raise _not_a_grid(parts, design)
    return store


def _refuse_different(one: _Part, other: _Part) -> None:
    """Refuse results that differ in anything but the labels of their cells."""

    def may_differ(key: str) -> bool:
        if key in one.values and key in other.values:
            words = [[_word(label) for label, _ in part.values[key]] for part in (one, other)]
            return words[0] != words[1] or len(words[0]) > 1
        return key == CODE or key in _keys([one, other])

    sides = [
        {n: x for n, x in y.present.identity.items() if not may_differ(n)} for y in (one, other)
    ]
    if changed := differences(*sides):
        raise InputError(f"cannot combine {other.name} with {one.name}: {changed}")


def _keys(parts: Sequence[_Part]) -> list[str]:
    """The keys that can vary, in the order of the dimensions."""
    return [*dict.fromkeys(key for part in parts for key in part.attribute("keys"))]


def _union(parts: Sequence[_Part]) -> tuple[Design, dict[str, Any]]:
    """The design that spans the parts, and the keys that would sweep it."""
    designs = [part.stored.design for part in parts]
    along = {key: dim for key, dim in designs[0].along.items() if dim == POINT}
    coords = {key: x for design in reversed(designs) for key, x in design.coords.items()}
    recipe = {name: x for part in parts for name, x in part.attribute("config").items()}

    columns = ([pair for part in parts for pair in part.values[key]] for key in along)
    rows = {tuple(_word(label) for label, _ in row): row for row in zip(*columns, strict=True)}
    table = dict(zip(along, zip(*rows.values(), strict=True), strict=True))
    for key, column in table.items():
        coords[key] = coordinate(label for label, _ in column)
    if table and not designs[0].sampled:
        recipe["points"] = {key: [x for _, x in column] for key, column in table.items()}

    for key in _keys(parts):
        each = [part.values[key] for part in parts if key in part.values]
        if key in table or not each:
            continue
        pairs = [*{_word(pair[0]): pair for own in each for pair in own}.values()]
        if len(pairs) > len(each[0]) and all(type(label) in (int, float) for label, _ in pairs):
            pairs.sort()
        labels, sources = zip(*pairs, strict=True)
        if len(pairs) > 1 or any(key in design.along for design in designs):
            along[key], coords[key], recipe[key] = key, coordinate(labels), [*sources]
        elif labels[0] is not None:
            coords[key] = coordinate(labels).reshape(())
    batched = dict.fromkeys(key for design in designs for key in design.batched)
    return Design(coords, along, [*batched]), recipe


def _jobs(parts: Sequence[_Part], design: Design) -> list[JobInfo]:
    """For each combination of choices, the job that the parts have for it."""

    def choices(of: Design, keys: Sequence[str], cells: Cells) -> tuple[str, ...]:
        places = {key: cells[of.along[key]][0] if key in of.along else () for key in keys}
        words = {key: _word(of.coords.get(key, np.array(None))[at]) for key, at in places.items()}
        return tuple("" if n in design.batched and is_number(x) else x for n, x in words.items())

    known: dict[tuple[str, ...], dict[tuple[str, ...], JobInfo]] = {}
    for part in parts:
        keys = tuple(key for key in design.along if key in part.values)
        for number, cells in part.stored.design.combinations():
            job, made = part.stored.jobs[number], choices(part.stored.design, keys, cells)
            if known.setdefault(keys, {}).setdefault(made, job).id != job.id:
                raise InputError(f"cannot combine {part.name}: it differs in {CODE}, or in a table")
    jobs = []
    for _, cells in design.combinations():
        found = (by_choices.get(choices(design, keys, cells)) for keys, by_choices in known.items())
        if (match := next(filter(None, found), None)) is None:
            raise _not_a_grid(parts, design)
        jobs.append(match._replace(lanes=VALUES))
    return jobs


def _ignored(part: _Part, design: Design) -> list[dict[str, Any]]:
    """A part's attribute `ignored`, for the keys that vary in the whole."""
    fixed = (key for key in design.along if key in part.values and key not in design.batched)
    where = {key: part.values[key][0][0] for key in fixed if key not in part.stored.design.along}
    unused = [key for key in design.along if key not in part.values]
    entries = [{**x, "keys": [*x["keys"], *unused]} for x in part.attribute("ignored")]
    entries += [{"where": {}, "keys": unused}] * bool(unused)
    return [{**entry, "where": where | entry["where"]} for entry in entries]


def _not_a_grid(parts: Sequence[_Part], design: Design) -> InputError:
    def is_partial(key: str) -> bool:
        return any(len(x.values[key]) < len(design.coords[key]) for x in parts if key in x.values)

    names = " and ".join(filter(is_partial, design.along))
    return InputError(f"cannot combine them: they differ in {names}, and would leave cells empty")


def _word(label: Any) -> str:
    """A label as text, which is the same whether it stood among numbers or among words."""
    (word,) = coordinate([np.asarray(label).item(), ""])[:1]
    return "null" if word == "nan" else str(float(word)) if is_number(word) else str(word)
