"""Keys: the flat, named values that configure a sweep, and how their values are read.

A value may be text, as from a shell or a YAML file, or a Python object. Both mean the same.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from typing import Any, Literal

import numpy as np

from geopool.errors import InputError, unknown

MAX_AXIS = 10_000_000
"""The most values that one axis may have."""

_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")
_RANGE = re.compile(r"([-+\d.eE]*\d)\.\.([-+\d.eE]+)(?::(x?)([-+\d.eE]+))?")


@dataclass(frozen=True)
class Named:
    """A value that is more than a number or a word, such as a table or a user's rule."""

    label: str
    """Its coordinate in a result."""
    source: Any = field(hash=False)
    """What a user would give to get it again, as JSON can store it."""
    value: Any = field(compare=False, repr=False)
    digest: str = ""
    """A hash of what it holds, so that an edited file is another value."""


@dataclass(frozen=True)
class Key:
    """One key, with its default (None for unset) and the function that reads a value.

    The role says how a sweep treats it. Many values of a `number` are computed in one batch.
    Each value of a `choice` gets a kernel of its own. A `setting` is never an axis.
    """

    name: str
    default: Any
    parse: Callable[[Any], Any]
    help: str
    role: Literal["number", "choice", "setting"] = "choice"
    tabular: bool = False
    """Whether a list or array of numbers is one value, a table, and not an axis."""
    problem: bool = False
    """Whether cells compete only where it is equal, as for `results.USUAL_PROBLEM`."""
    leading: bool = False
    """For a number: whether its dimension comes among the choices', so that it varies slowly."""
    label: str = ""
    """What a figure's axis calls it. Unset, that is its name, with spaces for underscores."""

    def read(self, given: Any) -> Any:
        """One value, or an error that names the key."""
        if is_unset(given):
            return None if self.default is None else self.read(self.default)
        try:
            return self.parse(given)
        except InputError as error:
            self._refuse_several(given)
            named = re.search(rf"\b{re.escape(self.name)}\b", str(error).split(".")[0])
            raise InputError(str(error) if named else f"{self.name}: {error}") from None
        except ValueError as error:
            self._refuse_several(given)
            raise InputError(f"{self.name} {error}") from None

    def read_axis(self, given: Any) -> Sequence[Any] | np.ndarray | None:
        """The values of a list or a range, or None if `given` is a single value."""
        values = self._read_list(given)
        if values is not None:
            labels = (
                values if isinstance(values, np.ndarray) else [str(label_of(x)) for x in values]
            )
            distinct, counts = np.unique(labels, return_counts=True)
            if counts.max() > 1:
                raise InputError(f"{self.name} lists {distinct[counts.argmax()]} more than once")
        return values

    def read_all(self, given: Any) -> list[Any]:
        """The one value or the several, which may repeat, as a column of points does."""
        values = self._read_list(given)
        return [self.read(given)] if values is None else list(values)

    def _read_list(self, given: Any) -> Sequence[Any] | np.ndarray | None:
        if self.role == "setting" or not is_axis(given) or (self.tabular and is_table(given)):
            return None
        items = self._spread(given)
        if len(items) == 0:
            raise InputError(f"{self.name} is an empty list: give it at least one value")
        if self.role == "number" and isinstance(self.parse, Number):
            words = () if isinstance(items, np.ndarray) and items.dtype.kind in "fi" else items
            if not any(is_unset(x) or str(x) in self.parse.words for x in words):
                return self._numbers(items, self.parse)
        values = [self.read(item) for item in items]
        if self.role == "number" and all(isinstance(value, int | float) for value in values):
            return np.array(values)
        return values

    def _refuse_several(self, given: Any) -> None:
        """Explain a value that could not be read because it is really several."""
        if isinstance(given, str) and re.fullmatch(r"[-+\w.:]+(,[-+\w.:]+)+", given):
            raise InputError(f"{self.name} takes several values in brackets: write [{given}]")
        if isinstance(self.parse, Number) and is_axis(given):
            raise InputError(f"{self.name} takes one value, not {given}")

    def _spread(self, given: Any) -> Sequence[Any] | np.ndarray:
        """A list, range or array as its items, with any ranges inside a list written out."""
        if isinstance(given, str):
            return _range(self.name, given)
        if isinstance(given, list | tuple):
            nested = (_range(self.name, x) if _is_range(x) else [x] for x in given)
            return [item for items in nested for item in items]
        _refuse_long(self.name, len(given))
        return np.asarray(given)

    def _numbers(self, items: Sequence[Any] | np.ndarray, parse: "Number") -> np.ndarray:
        if isinstance(items, np.ndarray) and items.ndim == 1 and items.dtype.kind in "fi":
            values = tidy(items)
            for value in values[~parse.allows(values)][:1]:
                self.read(value)
            values = values.astype(int) if parse.whole else values
        else:
            values = np.array(
                [self.read(str(item)) for item in items], int if parse.whole else float
            )
        return values


@dataclass(frozen=True)
class Number:
    """Reads a finite number within bounds, or one of a few words."""

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    above: bool = False
    """Whether `low` itself is ruled out."""
    words: tuple[str, ...] = ()

    def __call__(self, given: Any) -> Any:
        if isinstance(given, str) and given in self.words:
            return given
        try:
            value = Decimal(str(given).strip())
            if self.allows(np.float64(value)) and not (self.whole and value != int(value)):
                return int(value) if self.whole else float(tidy(np.float64(value)))
        except (InvalidOperation, ValueError):
            pass
        raise ValueError(f"must be {self}, not {given}")

    def allows(self, values: Any) -> Any:
        """Which of these floats are allowed."""
        high_enough = values > self.low if self.above else values >= self.low
        rounded = (values == np.round(values)) | (not self.whole)
        return np.isfinite(values) & high_enough & (values <= self.high) & rounded

    def __str__(self) -> str:
        low, high = (f"{x:,}" if isinstance(x, int) else f"{x:g}" for x in (self.low, self.high))
        bounds = [f"{'above' if self.above else 'at least'} {low}"] * (self.low > -math.inf)
        bounds += [f"at most {high}"] * (self.high < math.inf)
        kind = "a whole number" if self.whole else "a number"
        return ", or ".join([f"{kind} {' and '.join(bounds)}".strip(), *self.words])


def describe(keys: Iterable[Key]) -> str:
    """A line of help for each key, with its default."""
    rows = []
    for key in keys:
        default = str(key.default).lower() if isinstance(key.default, bool) else key.default
        rows.append((f"{key.name}={'' if default is None else default}", key.help))
    width = max(len(pair) for pair, _ in rows) + 2
    return "\n".join(f"  {pair:{width}}{about}" for pair, about in rows)


def one_of(*words: str) -> Callable[[Any], str]:
    """A reader of one of these words."""

    def parse(given: Any) -> str:
        if not isinstance(given, str) or given not in words:
            raise unknown("value", given, words)
        return given

    return parse


def list_of(parse: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    """A reader of a list, which takes a single value as a list of one."""
    return lambda given: tuple(map(parse, given if isinstance(given, list | tuple) else [given]))


def flag(given: Any) -> bool:
    """Read true or false."""
    word = str(given).lower()
    if word not in ("true", "false"):
        raise ValueError(f"must be true or false, not {given}")
    return word == "true"


def text(given: Any) -> str:
    """Read one word or path."""
    if is_axis(given) and not isinstance(given, str):
        raise ValueError(f"takes one value, not {given}")
    return str(given)


def is_unset(given: Any) -> bool:
    """Whether `given` asks for the default."""
    return given is None or (isinstance(given, str) and given == "null")


def is_axis(given: Any) -> bool:
    """Whether `given` is a list, a range or an array."""
    is_array = getattr(given, "ndim", 0) > 0
    return isinstance(given, list | tuple | range) or _is_range(given) or is_array


def is_table(given: Any) -> bool:
    """Whether `given` is an array of numbers, or lists that start with one."""
    if isinstance(given, list | tuple):
        return len(given) > 0 and (
            is_table(given[0]) or _NUMBER.fullmatch(str(given[0])) is not None
        )
    return getattr(given, "ndim", 0) > 0 and np.asarray(given).dtype.kind in "biuf"


def label_of(value: Any) -> Any:
    """A value's coordinate in a result."""
    return value.label if isinstance(value, Named) else value


def source_of(value: Any) -> Any:
    """A value, or a list of them, as JSON can store it and `Key.read` can read it."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [source_of(item) for item in value]
    return value.source if isinstance(value, Named) else value


def coordinate(values: Iterable[Any]) -> np.ndarray:
    """An axis as an array of numbers, or else of text."""
    if isinstance(values, np.ndarray):
        return values
    labels = [label_of(value) for value in values]
    if all(isinstance(x, int | float | None) and not isinstance(x, bool) for x in labels):
        return np.array([math.nan if x is None else x for x in labels])
    words = (json.dumps(x) if isinstance(x, bool | None) else str(x) for x in labels)
    return np.array([*words], object)


def tidy(values: Any) -> Any:
    """Floats less the noise of binary arithmetic, so that 0.1 + 0.2 is the coordinate 0.3."""
    digits = "%.7g" if values.dtype == np.float32 else "%.15g"
    return np.strings.mod(digits, values).astype(np.float64) + 0.0


def _is_range(given: Any) -> bool:
    return isinstance(given, str) and _RANGE.fullmatch(given) is not None


def _range(name: str, given: str) -> np.ndarray:
    """The values of `first..last`, `first..last:step` or `first..last:xfactor`, ends included."""
    first, last, times, by = _RANGE.findall(given)[0]
    try:
        start, stop, step = Decimal(first), Decimal(last), Decimal(by or 1)
        steps = (stop / start).ln() / step.ln() if times else (stop - start) / step
        count = math.floor(steps + Decimal("1e-9")) + 1
    except (ArithmeticError, ValueError):
        count = 0
    if count < 1:
        raise InputError(f"{name}={given} is an empty range: write it like 0..1:0.1 or 1..1e3:x10")
    if not by and steps % 1:
        raise InputError(f"{name}={given} needs a step, as in {given}:{(stop - start) / 4:g}")
    _refuse_long(name, count)
    if times:
        return tidy(float(start) * float(step) ** np.arange(count))
    # Whole multiples of the last decimal place, divided once, are the floats that users type.
    unit = 10 ** -min(0, int(start.as_tuple().exponent), int(step.as_tuple().exponent))
    return (float(start * unit) + float(step * unit) * np.arange(count)) / float(unit)


def _refuse_long(name: str, count: int) -> None:
    if count > MAX_AXIS:
        raise InputError(f"{name} has {count:,} values, but an axis may have {MAX_AXIS:,}")
