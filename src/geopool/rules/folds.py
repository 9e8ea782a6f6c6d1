"""Reductions over the leading axis, in the form that XLA compiles well.

XLA's CPU back end vectorises a reduction along the trailing axes only while it can unroll the
terms, and it recomputes a fused result for every element that reads it. So long reductions go a
few terms at a time, and each result is fenced off from its readers.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")

AT_ONCE = 16
"""The longest reduction that is done in one piece."""

PIECE = 8
"""The terms in each piece of a longer one."""


def settle(values: T) -> T:
    """Have `values` computed once and stored, and not fused into whatever reads them."""
    return lax.optimization_barrier(values)


def fold(op: Any, term: Callable[..., Array], *arrays: Array, at_once: int = AT_ONCE) -> Array:
    """Combine `term(*rows)` over the rows of `arrays` by a ufunc, without storing all the terms.

    The longer a term's code, the fewer can be unrolled `at_once`.
    """
    size = min(at_once, PIECE)

    def combined(rows: Sequence[Array]) -> Array:
        terms = jax.vmap(term)(*rows)
        return op.reduce(terms, axis=0).astype(terms.dtype)

    def add_piece(piece: Array, so_far: Array) -> Array:
        start = head + piece * size
        rows = [
            lax.dynamic_slice_in_dim(array, start, size, allow_negative_indices=False)
            for array in arrays
        ]
        return op(so_far, combined(rows))

    length = len(arrays[0])
    if length == 1:
        return term(*(array[0] for array in arrays))
    if length <= at_once:
        return settle(combined(arrays))
    head = length % size or size
    first = settle(combined([array[:head] for array in arrays]))
    return lax.fori_loop(0, (length - head) // size, add_piece, first)


def total(values: Array) -> Array:
    """The sum over the leading axis."""
    return fold(jnp.add, lambda row: row, values)


def largest(values: Array) -> Array:
    """The maximum over the leading axis."""
    return fold(jnp.maximum, lambda row: row, values)
