"""Lists, NumPy and JAX arrays and DataArrays as bare arrays, and results as what was given."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from geopool.errors import InputError

_UNNAMED = "dim_0"
"""The name that xarray gives to a first dimension that has none."""


@dataclass(frozen=True)
class Form:
    """The kind of array that a caller gave."""

    labelled: xr.DataArray | None
    """The dimensions and labels, with the distribution's last."""
    jax_type: Any

    def dress(self, values: Any) -> Any:
        """Distributions over the hypotheses that were given."""
        if self.labelled is None:
            return self._bare(values)
        return xr.DataArray(values, self.labelled.coords, self.labelled.dims)

    def dress_numbers(self, values: Any) -> Any:
        """One number for each distribution that was given."""
        if self.labelled is None:
            return self._bare(values)
        outer = self.labelled.isel({self.labelled.dims[-1]: 0}, drop=True)
        return xr.DataArray(values, outer.coords, outer.dims)

    def dress_outcomes(self, values: Any, table: Any) -> Any:
        """Distributions over the columns of a table whose rows are the hypotheses."""
        if self.labelled is None and not isinstance(table, xr.DataArray):
            return self._bare(values)
        columns = xr.DataArray(np.zeros(values.shape[-1]), dims="outcome")
        if isinstance(table, xr.DataArray):
            columns = table.isel({table.dims[0]: 0}, drop=True)
        outer = xr.DataArray(self.dress_numbers(values[..., 0]))
        return Form(xr.broadcast(outer, columns)[0], None).dress(values)

    def rows_in_order(self, name: str, table: Any) -> Any:
        """A table with its rows in the order of the hypotheses, where both have labels."""
        if self.labelled is None or not isinstance(table, xr.DataArray):
            return table
        dim = self.labelled.dims[-1]
        if dim not in table.dims and _UNNAMED in (dim, table.dims[0]):
            table = table.rename({table.dims[0]: dim})
        if dim not in table.dims:
            raise InputError(f"{name} must have the dimension {dim!r}, but has {table.dims}")
        return match(self.labelled, table)[1].transpose(dim, ...)

    def _bare(self, values: Any) -> Any:
        return values[()] if self.jax_type is None else jnp.asarray(values, self.jax_type)


def is_traced(values: Any) -> bool:
    """Whether any of these values is unknown, under `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def labelled(given: Any) -> Any:
    """A dict or a pandas object as a DataArray, so that its labels are never ignored."""
    if isinstance(given, Mapping):
        return xr.DataArray(list(given.values()), {_UNNAMED: list(given)})
    if hasattr(given, "to_xarray"):
        return xr.DataArray(given)
    return given


def bare(given: Any) -> Any:
    """Numbers as a float64 NumPy array, or as a JAX array if they are being traced."""
    try:
        if not isinstance(given, np.ndarray | xr.DataArray) and is_traced(given):
            return jnp.asarray(given) * 1.0
        return np.ma.filled(np.ma.asarray(given, float), np.nan)
    except (TypeError, ValueError):
        raise InputError("expected numbers, in rows that are all of one length") from None


def match(*arrays: xr.DataArray) -> tuple[xr.DataArray, ...]:
    """DataArrays with their labels in the order of the first. They must have the same labels."""
    seen: dict[Hashable, Any] = {}
    for array in arrays:
        for dim, labels in array.indexes.items():
            if len(odd := seen.setdefault(dim, labels).symmetric_difference(labels, sort=False)):
                raise InputError(f"only some of the arrays have {odd.tolist()[0]!r} along {dim!r}")
    try:
        ordered = [x.reindex({dim: seen[dim] for dim in x.indexes}, copy=False) for x in arrays]
        return xr.align(*ordered, join="exact", copy=False)
    except ValueError as error:
        raise InputError(f"the arrays do not match: {error}") from None


def line_up(given: Iterable[Any], dim: Hashable | None = None) -> tuple[list[Any], Form]:
    """Arrays of one shape, whose last axis is the dimension `dim` of any that have labels."""
    items = [labelled(item) for item in given]
    places = [place for place, x in enumerate(items) if isinstance(x, xr.DataArray) and x.ndim]
    template = None
    if places:
        dim = items[places[0]].dims[-1] if dim is None else dim
        for place in places:
            own = items[place].dims
            if len(own) == 1 and own[0] != dim and _UNNAMED in (own[0], dim):
                items[place] = items[place].rename({own[0]: dim})
            if dim not in items[place].dims:
                raise InputError(f"expected the dimension {dim!r}, but found {items[place].dims}")
        spread = xr.broadcast(*match(*(items[place] for place in places)))
        for place, array in zip(places, spread, strict=True):
            items[place] = array.transpose(..., dim)
        shared = xr.merge([x.coords for x in spread], compat="minimal", join="exact")
        template = items[places[0]].drop_vars(set(spread[0].coords) - set(shared.coords))
    arrays = [bare(item) for item in items]
    shapes = dict.fromkeys(array.shape for array in arrays)
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        shape = None
    fits = template is None or shape == template.shape
    if shape is None or not fits or len({each[-1:] for each in shapes}) > 1:
        raise InputError(
            f"the arrays must be over the same hypotheses, but have shapes {[*shapes]}"
        )
    on_device = [x for x in [*items, *arrays] if isinstance(x, jax.Array)]
    form = Form(template, jnp.result_type(*on_device, float) if on_device else None)
    return [x.__array_namespace__().broadcast_to(x, shape) for x in arrays], form


def stack(arrays: list[Any], axis: int = 0) -> Any:
    """Bare arrays along a new axis."""
    return (jnp if is_traced(arrays) else np).stack(arrays, axis)


def yes_no(p: Any) -> Any:
    """Probabilities of events as distributions over no (0) and yes (1), along a new last axis.

    >>> yes_no([0.25, 1.0]).tolist()
    [[0.75, 0.25], [0.0, 1.0]]
    """
    p = labelled(p)
    both = stack([1 - bare(p), bare(p)], -1)
    if isinstance(p, xr.DataArray):
        return p.expand_dims(answer=[0, 1], axis=-1).copy(data=both)
    return jnp.asarray(both) if isinstance(p, jax.Array) else both
