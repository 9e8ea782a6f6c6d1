"""The pools of the simulation, for ordinary probabilities.

A distribution lies along the last axis of a list, a NumPy or JAX array, or a DataArray, and the
result is of the same kind. DataArrays are matched by their labels. The functions of
distributions also work under `jit`, `vmap` and `grad`, where values cannot be checked.
"""

from geopool.pooling.arrays import yes_no
from geopool.pooling.chances import flips_like, observe, predict, sequence_chances, sequences
from geopool.pooling.conditioning import condition, jeffrey, update
from geopool.pooling.conjugate import Beta, Dirichlet
from geopool.pooling.densities import pool_densities
from geopool.pooling.pools import delta, geometric, harmonic, linear, multiplicative, pool
from geopool.pooling.scores import brier, log_score, rps

__all__ = [
    "Beta",
    "Dirichlet",
    "brier",
    "condition",
    "delta",
    "flips_like",
    "geometric",
    "harmonic",
    "jeffrey",
    "linear",
    "log_score",
    "multiplicative",
    "observe",
    "pool",
    "pool_densities",
    "predict",
    "rps",
    "sequence_chances",
    "sequences",
    "update",
    "yes_no",
]
