"""Any pool of densities, on a grid (Pettigrew and Weisberg, Definition 2)."""

from collections.abc import Hashable
from functools import reduce
from typing import Any

import numpy as np
import xarray as xr

from geopool.errors import InputError
from geopool.pooling import checks, kernels
from geopool.pooling.arrays import bare, line_up
from geopool.pooling.pools import find_pool, no_overlap, read_parameters, separate


def pool_densities(
    rule: Any,
    *sources: Any,
    grid: Any = None,
    weights: Any = None,
    source: Hashable | None = None,
    **parameters: Any,
) -> Any:
    """The pooled density at the points of a grid, whose spacing may be uneven.

    A source is its values on the grid, or anything with a `logpdf`, such as a `Beta` or one of
    SciPy's distributions. The sources and the result are scaled to integrate to 1 over the grid,
    by the trapezoid rule. A grid of several dimensions is a tuple of axes. That of DataArrays is
    their coordinates. The other arguments are those of `pool`.

    >>> pool_densities("linear", [0, 1, 2], [2, 1, 0], grid=[0, 0.5, 1]).round(3).tolist()
    [1.0, 1.0, 1.0]
    """
    rule = find_pool(rule)
    each, weights = separate(sources, weights, source)
    tabulated = [one for one in each if not hasattr(one, "logpdf")]
    arrays, form = line_up(tabulated or [0])
    axes = _axes(grid, form.labelled)
    volumes = reduce(np.multiply.outer, map(_trapezoid_widths, axes))
    if tabulated and arrays[0].shape != volumes.shape:
        raise InputError(f"the grid has shape {volumes.shape}, and a density {arrays[0].shape}")
    values = iter(arrays)
    logs = [_logs(one if hasattr(one, "logpdf") else next(values), axes) for one in each]
    log_density = np.stack([_normalised(one, volumes).ravel() for one in logs])
    parameters = read_parameters(rule, parameters)
    mass = kernels.compute(kernels.pooled_logs, rule, log_density, weights, parameters, static=1)
    mass = checks.possible(mass, no_overlap(rule.name)).reshape(volumes.shape)
    return form.dress(mass / (mass * volumes).sum())


def _axes(grid: Any, labelled: xr.DataArray | None) -> list[np.ndarray]:
    if grid is None:
        if labelled is None or set(labelled.dims) - set(labelled.coords):
            raise InputError("give the grid, or DataArrays whose coordinates are the grid")
        grid = tuple(labelled[dim] for dim in labelled.dims)
    several = isinstance(grid, tuple) and len(grid) > 0 and np.ndim(grid[0]) > 0
    axes = [bare(axis) for axis in (grid if several else [grid])]
    for axis in axes:
        if (
            axis.ndim != 1
            or len(axis) < 2
            or not np.isfinite(axis).all()
            or min(np.diff(axis)) <= 0
        ):
            raise InputError("each axis of the grid must be two or more rising numbers")
    return axes


def _trapezoid_widths(axis: np.ndarray) -> np.ndarray:
    return np.convolve(np.diff(axis), [0.5, 0.5])


def _logs(density: Any, axes: list[np.ndarray]) -> np.ndarray:
    """The log density on the grid, which keeps the far tails of sharp densities from being 0."""
    if hasattr(density, "logpdf"):
        points = np.stack(np.meshgrid(*axes, indexing="ij"), -1) if len(axes) > 1 else axes[0]
        return np.asarray(density.logpdf(points), float)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(density)


def _normalised(log_density: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    checks.require(log_density, lambda x: ~np.isnan(x), "a density is negative or NaN{where}")
    checks.require(
        log_density, lambda x: x < np.inf, "a density is infinite{where}: leave that point out"
    )
    checks.require(log_density.max(), np.isfinite, "a density is 0 all over the grid")
    shifted = log_density - log_density.max()
    return shifted - np.log((np.exp(shifted) * volumes).sum())
