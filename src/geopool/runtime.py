"""Compilation and random bits: how every JAX program in geopool is run."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.random import threefry2x32_p
from jax.typing import ArrayLike

FUSES_LOOPS = jax.__version_info__ >= (0, 12)
"""Whether a small loop becomes one function on the CPU. If not, each of its steps is a call."""

_ONE_FUNCTION = "small-while-loop-hoisting"

_SKIPPED_PASSES = [
    "cpu-parallel-task-assigner",  # One worker per core beats XLA's threads.
    "cse_barrier_expander",  # `settle` must outlive the fusion pass.
    # Older versions fail on a `settle` in a loop that they compile as one function.
    *[_ONE_FUNCTION] * (not FUSES_LOOPS),
]

CPU_OPTIONS: dict[str, Any] = {
    # jaxlib 0.10.2 silently miscomputes large fused sums with this library.
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_prefer_vector_width": 512,
    # Higher levels unroll the short loops over runs, which then fail to vectorise.
    "xla_backend_optimization_level": 1,
    "xla_disable_hlo_passes": ",".join(_SKIPPED_PASSES),
}


_BY_ROWS: dict[str, dict[str, Any]] = {
    # On short reductions, 0.10's older code generator is as fast and compiles in half the time.
    "few": {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {},
    # Compiled as one function, a loop over many rows fails to vectorise.
    "many": {"xla_disable_hlo_passes": ",".join([*_SKIPPED_PASSES, _ONE_FUNCTION])},
}


@cache
def jit(
    function: Callable[..., Any], platform: str, static: int = 0, spent: int = 0, rows: str = ""
) -> Any:
    """`function` compiled for a platform, with its first `static` arguments fixed in the code.

    The next `spent` arguments give their memory to the result, and cannot be used again.
    `rows` may say that its sums have `few` or `many` terms.
    """
    return jax.jit(
        function,
        static_argnums=range(static),
        donate_argnums=range(static, static + spent),
        compiler_options=CPU_OPTIONS | _BY_ROWS.get(rows, {}) if platform == "cpu" else {},
    )


def seed_words(seed: int) -> np.ndarray:
    """All 64 bits of a seed, as the two words of a key."""
    return np.array(divmod(seed, 2**32), np.uint32)


def hashed(key: Array, first: ArrayLike, second: ArrayLike) -> Array:
    """Two random words for each pair of counters, along a new leading axis.

    They depend on the key and the pair alone, so drawing more changes no existing draw.
    A key's two words may be arrays, which broadcast against the counters.
    """
    words = jnp.broadcast_arrays(*key, jnp.uint32(first), jnp.uint32(second))
    return jnp.stack(threefry2x32_p.bind(*words))


def uniform(words: Array) -> Array:
    """Random words as float64 numbers strictly between 0 and 1."""
    return (words.astype(jnp.float64) + 0.5) / 2**32
