"""Sampled designs: points drawn from ranges, as in `samples=1024 c=1e-3..10:log`."""

__lazy_modules__ = ["scipy.stats"]

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import qmc

from geopool.errors import InputError, unknown
from geopool.keys import MAX_AXIS, Key, Number, is_unset, one_of, tidy
from geopool.sweeps.design import POINT

DESIGNS = ("sobol", "lhs", "random", "saltelli")

SAMPLES = Key(
    "samples",
    None,
    Number(1, MAX_AXIS, whole=True),
    "points to draw from ranges like c=1e-3..10:log or epsilon=0..2:uniform",
    "setting",
)
DESIGN = Key("design", "sobol", one_of(*DESIGNS), ", ".join(DESIGNS), "setting")

NUMBER = Key(POINT, None, Number(0, whole=True), "a sample, which has draws of its own", "number")
"""In a sampled design, a point's number is one of its keys."""

_SPAN = re.compile(r"([-+\d.eE]*\d)\.\.([-+\d.eE]+):([A-Za-z]{2,})")


class Span(NamedTuple):
    """A range to sample, as it was written."""

    low: str
    high: str
    scale: str

    def __str__(self) -> str:
        return f"{self.low}..{self.high}:{self.scale}"


def span_of(given: Any) -> Span | None:
    """The range that a value asks to have sampled, if it does."""
    found = _SPAN.fullmatch(given) if isinstance(given, str) else None
    return Span(*found.groups()) if found else None


def spans_in(keys: Mapping[str, Any]) -> dict[str, Span]:
    """The keys that are sampled."""
    return {name: span for name, given in keys.items() if (span := span_of(given))}


def drawn_by(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """From a result's attributes: the keys that drew its points, if they were drawn."""
    recipe = json.loads(attrs.get("config", "{}"))
    spans = spans_in(recipe)
    return {name: recipe[name] for name in (*spans, SAMPLES.name, DESIGN.name) if spans}


def refuse_idle(given: Mapping[str, Any], known: Mapping[str, Key]) -> None:
    """Refuse the keys of a sampled design where nothing is sampled."""
    for key in (SAMPLES, DESIGN):
        if known[key.name] is key and key.read(given.get(key.name)) != key.read(None):
            raise InputError(f"{key.name} needs a key to sample, as in c=0..1:uniform")


def draw(
    spans: Mapping[str, Span], given: Mapping[str, Any], known: Mapping[str, Key]
) -> dict[str, np.ndarray]:
    """The columns of the points. Keys take the design's dimensions in the model's order."""
    first, span = next(iter(spans.items()))
    for key in (SAMPLES, DESIGN):
        if known[key.name] is not key:
            raise InputError(f"{first} cannot be sampled: the model has its own key {key.name}")
    if is_unset(given.get(SAMPLES.name)):
        raise InputError(f"{first}={span} needs a number of samples, as in samples=256")
    samples, design, seed = (known[x].read(given.get(x)) for x in ("samples", "design", "seed"))
    names = [name for name in known if name in spans]
    ends = [_ends(known[name], spans[name]) for name in names]
    cube = _unit_cube(design, samples, len(names), np.random.default_rng(seed))
    columns = {
        name: _scaled(places, *pair, spans[name].scale)
        for name, pair, places in zip(names, ends, cube.T, strict=True)
    }
    return columns | {POINT: np.arange(len(cube))}


def saltelli_parts(values: np.ndarray, keys: int) -> Sequence[np.ndarray]:
    """From values by [..., point]: those at A, at B, and by key at A with that key from B."""
    a, b, *mixed = np.moveaxis(values.reshape(*values.shape[:-1], -1, keys + 2), -1, 0)
    return a, b, np.stack(mixed)


def _unit_cube(design: str, samples: int, keys: int, rng: np.random.Generator) -> np.ndarray:
    """Places from 0 to 1, by point and key. But for `lhs`, more samples keep the first ones."""
    if design == "random":
        return rng.random((samples, keys))
    if design == "lhs":
        return qmc.LatinHypercube(keys, rng=rng).random(samples)
    doublings = (samples - 1).bit_length()
    if design == "sobol":
        return qmc.Sobol(keys, rng=rng).random_base2(doublings)[:samples]
    if samples != 2**doublings:
        raise InputError(f"design=saltelli needs a power of 2, such as samples={2**doublings}")
    if (count := samples * (keys + 2)) > MAX_AXIS:
        raise InputError(f"design=saltelli makes {count:,} points, but the limit is {MAX_AXIS:,}")
    a, b = np.hsplit(qmc.Sobol(2 * keys, rng=rng).random_base2(doublings), 2)
    from_b = np.vstack([np.zeros(keys), np.ones(keys), np.eye(keys)])
    return np.where(from_b, b[:, None], a[:, None]).reshape(-1, keys)


def _ends(key: Key, span: Span) -> tuple[float, float]:
    """A range's ends, which are ints for a key of whole numbers."""
    if key.role == "setting" or not isinstance(key.parse, Number):
        raise InputError(f"{key.name} cannot be sampled: only a model's numbers can")
    if span.scale not in ("uniform", "log"):
        raise unknown(f"scale of {key.name}", span.scale, ["uniform", "log"])
    low, high = key.read(span.low), key.read(span.high)
    if low >= high:
        raise InputError(f"{key.name}={span} must rise: put the lower end first")
    if span.scale == "log" and low <= 0:
        raise InputError(f"{key.name}={span} must start above 0, to have a logarithm")
    return low, high


def _scaled(places: np.ndarray, low: float, high: float, scale: str) -> np.ndarray:
    """Each whole number stands for the stretch from it to the next, so both ends are included."""
    whole = isinstance(low, int)
    top = high + whole
    values = low * (top / low) ** places if scale == "log" else low + (top - low) * places
    return np.clip(np.floor(values).astype(int) if whole else tidy(values), low, high)
