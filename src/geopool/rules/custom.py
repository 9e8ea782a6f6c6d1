"""Users' own rules: finding them, checking them, and spreading them over a batch."""

import hashlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from geopool.errors import InputError, unknown
from geopool.imports import load_object
from geopool.rules.rule import Family, Function, Rule

_MARKS = ("best", "best_now", "nearest", "truth")


def find_rule(family: Family, given: object) -> Rule:
    """The rule that a name, a function, `file.py:function` or `module:function` stands for."""
    if isinstance(given, str):
        if given in family.rules:
            return family.rules[given]
        if ":" not in given:
            raise unknown(family.name, given, [*family.rules, "FILE.py:FUNCTION"])
        given = load_object(given)
    if isinstance(given, Rule) and given.family is family:
        return given
    if isinstance(given, Rule) or not callable(given):
        raise InputError(f"{family.name} must be a name or a function, not {given!r}")
    name = getattr(given, "__name__", "").strip("<>") or f"custom_{family.name}"
    return Rule(family, name, _Batched(given, family))


def checked(rule: Rule, hypotheses: int, dtype: DTypeLike) -> Rule:
    """`rule` with its digest, once it is known to trace and to give the right shape."""
    if rule.built_in:
        return rule
    sizes = {"hypothesis": hypotheses, "source": hypotheses + 1}
    example = {
        name: jax.ShapeDtypeStruct(
            [sizes[axis] for axis in rule.family.inputs.get(name, ())],
            bool if name in _MARKS else dtype,
        )
        for name in rule.arguments
    }
    try:
        # A new function each time, or JAX would reuse a trace made with other globals.
        with jax.enable_x64(True):
            traced = jax.jit(lambda values: rule.function(**values)).trace(example)
            lowered = traced.lower(lowering_platforms=("cpu",))  # One digest on every node.
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"{rule.family.name} {rule.name!r} failed under JAX: {cause}") from error
    wanted = (hypotheses,) if rule.family.gives_mass else ()
    if lowered.out_info.shape != wanted:
        raise InputError(
            f"{rule.family.name} {rule.name!r} returned shape {lowered.out_info.shape}, "
            f"but must return {wanted} for {hypotheses} hypotheses"
        )
    return replace(rule, digest=hashlib.sha256(lowered.as_text().encode()).hexdigest())


@dataclass(frozen=True)
class _Batched:
    """A function of one credence, mapped over any trailing axes of its arguments."""

    function: Function
    family: Family = field(repr=False)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def __call__(self, *args: Any, **kwargs: Any) -> Array:
        given = self.__signature__.bind(*args, **kwargs).arguments
        return self._map({name: jnp.asarray(value) for name, value in given.items()})

    def _map(self, values: Mapping[str, Array]) -> Array:
        batched = [n for n, v in values.items() if v.ndim > len(self.family.inputs.get(n, ()))]
        if not batched:
            return self._one(dict(values))
        mapped = {n: values[n] for n in batched if values[n].shape[-1] > 1}
        fixed = {n: v[..., 0] if n in batched else v for n, v in values.items() if n not in mapped}
        inner = partial(lambda fixed, mapped: self._map(fixed | mapped), fixed)
        return jax.vmap(inner, in_axes=-1, out_axes=-1, axis_size=None if mapped else 1)(mapped)

    def _one(self, values: dict[str, Array]) -> Array:
        if {"log_p", "weights"} <= values.keys():
            # A silent source's zeros would make the obvious formula compute 0 times infinity.
            heard = values["weights"][:, None] > 0
            values["log_p"] = jnp.where(heard, values["log_p"], 0)
        dtype = jnp.result_type(*values.values(), float)
        return jnp.asarray(self.function(**values)).astype(dtype)
