"""How a result was made: its provenance, its command, and whether that still describes it."""

import json
import re
import shlex
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr
import yaml

from geopool.analysis.cells import all_keys, blocks, listing, read
from geopool.analysis.measures import Estimates, measure_names
from geopool.config import escape
from geopool.keys import Key, Number, is_axis, is_table
from geopool.results import FORMAT_VERSION
from geopool.sweeps.design import POINT
from geopool.sweeps.manifest import RUNS_USED
from geopool.sweeps.sampling import span_of
from geopool.tables.printing import label

LONGEST = 4000
"""Keys that would make a longer command than this go in a file."""

DERIVED = ("compare", "sensitivity")
"""The kinds of result that record the command of the sweep that they were made from."""

_AXIS = Key("axis", None, Number(), "", "number")
_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def command_for(attrs: Mapping[Any, Any]) -> str:
    """Shell commands with every key that decided a result, so that no default is relied on."""
    if attrs["geopool_kind"] in DERIVED:
        return _command("sweep", json.loads(attrs["config"]))
    if attrs["geopool_kind"] != "replay":
        return _command(attrs["geopool_kind"], json.loads(attrs["config"]))
    sweep = _command("sweep", json.loads(attrs["sweep"]) | {"out": "sweep.nc"})
    cell = [f"{name}={value}" for name, value in json.loads(attrs["cell"]).items()]
    return f"{sweep}\n{shlex.join(['geopool', 'replay', 'sweep.nc', *cell])}"


def provenance(ds: xr.Dataset, whole: xr.Dataset) -> list[tuple[str, str]]:
    """Named facts about how a result was made, and about the part of it that is shown."""
    attrs = ds.attrs
    rows = [(name, attrs.get(name)) for name in ("model", "experiment", "runs", "precision")]
    rows += [("seed", json.loads(attrs["config"]).get("seed")), ("device", attrs.get("device"))]
    rows += [(str(x), listing(whole[x].values)) for x in all_keys(whole, whole.dims) if x != "run"]
    chosen = [dim for dim in whole.dims if ds.sizes.get(dim) != whole.sizes[dim]]
    shown = (f"{dim}={listing(np.atleast_1d(ds[dim].values))}" for dim in chosen)
    rows += [("shown here", " ".join(shown))]
    used = json.loads(attrs.get("keys", "{}"))
    fixed = (f"{n}={label(x)}" for n, x in whole.coords.items() if not x.dims and used.get(n, True))
    rows += [("fixed keys", " ".join(fixed)), ("replay", attrs.get("check"))]
    for check in json.loads(attrs.get("self_check", "[]")):
        found = f"{check['differing']} of {check['runs']} runs differ from {check['method']}"
        rows.append(("self-check", found))
    versions = json.loads(attrs.get("versions", "{}"))
    rows.append(("versions", ", ".join(f"{name} {number}" for name, number in versions.items())))
    return [
        (name, str(value))
        for name, value in dict.fromkeys(rows)
        if value is not None and value != ""
    ]


def claim(whole: xr.Dataset, measures: list[Estimates]) -> str:
    """What can truly be said of the recorded command."""
    if (kind := whole.attrs["geopool_kind"]) in DERIVED:
        return f"This command runs the sweep from which geopool {kind} made these data."
    changed = undescribed(whole)
    if whole.attrs["geopool_kind"] == "sweep":
        same_runs = measures[0].ds.sizes.get("run") == whole.sizes.get("run")
        if same_runs and "run" not in changed:
            changed += edited(measures)
    if changed:
        return (
            "This command does not make these data. They were joined, picked or edited after it "
            f"ran, and differ from its result in: {', '.join(changed)}."
        )
    if "unfinished" in whole.attrs:
        return "This command runs the whole sweep, of which these are the runs so far."
    if whole.attrs["geopool_format"] < FORMAT_VERSION:
        return "This command ran in an earlier version of geopool. See the changelog to repeat it."
    return "This command repeats the computation that the result records."


def undescribed(ds: xr.Dataset) -> list[str]:
    """The dimensions and keys that a result's command would not give as they are.

    xarray keeps the record of the first dataset when it joins several, and of the whole when it
    picks a part.
    """
    recipe, first = json.loads(ds.attrs["config"]), Estimates(ds, measure_names(ds)[0])
    if isinstance(columns := recipe.get("points"), dict):
        recipe |= columns
    changed = [dim for dim in first.sizes if dim not in (*recipe, *first.own_dims, POINT)]
    for name in recipe.keys() & {*ds.coords, *first.sizes} - {*first.own_dims}:
        if not _agrees(recipe[name], ds[name]):
            changed.append(name)
    if POINT in ds.coords and not _counts_up(ds[POINT]):
        changed.append(POINT)
    if "run" in ds.coords and ds.attrs["geopool_kind"] == "sweep":
        whole = "unfinished" in ds.attrs or ds["run"].size == int(
            ds[RUNS_USED].max() if first.stopped_early else recipe["runs"]
        )
        changed += ["run"] * (not (whole and _counts_up(ds["run"])))
    return sorted(map(str, changed))


def edited(measures: Iterable[Estimates]) -> list[str]:
    """The measures that a user has added, or whose runs do not give their stored means."""

    def is_stale(measure: Estimates) -> bool:
        if measure.per_run is None:
            return False
        stored = measure.ds.get(f"{measure.name}_mean")
        if stored is None or dict(stored.sizes) != measure.sizes:
            return True
        pairs = ((read(measure.mean, at), read(stored, at)) for at in blocks(measure.sizes))
        return not all(np.allclose(*pair, measure.rounding, 1e-12, True) for pair in pairs)

    def is_added(measure: Estimates) -> bool:
        return measure.name not in (*measure.ds.attrs["measures"].split(), RUNS_USED)

    return [measure.name for measure in measures if is_added(measure) or is_stale(measure)]


def _counts_up(labels: xr.DataArray) -> bool:
    return np.array_equal(labels, np.arange(labels.size))


def _agrees(given: Any, labels: xr.DataArray) -> bool:
    """Whether a key's recorded value gives these labels. A file's own label is not checked."""
    is_numeric = labels.dtype.kind in "fiu"
    if span_of(given):
        return labels.dims == (POINT,)
    if not labels.dims and not is_numeric and (is_table(given) or _has_columns(given)):
        return True
    items = given if isinstance(given, list) else [given]
    if isinstance(given, str) and is_axis(given):
        items = list(np.asarray(_AXIS.read_axis(given)))
    if len(items) != labels.size:
        return False
    if is_numeric:
        return np.asarray(items).dtype.kind not in "fiu" or np.allclose(items, labels, 1e-12, 0)
    words = zip(map(str, items), map(str, labels.values.flat), strict=True)
    return all(word.lower() == x.lower() for word, x in words if _PLAIN.fullmatch(word))


def _command(verb: str, recipe: Mapping[str, Any]) -> str:
    keys = {name: _as_range(value) or escape(value) for name, value in recipe.items()}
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
    found = _AXIS.read_axis(words)
    return words if np.array_equal(np.asarray(found), values) else None
