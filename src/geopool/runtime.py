"""Compilation and random bits: how every JAX program in geopool is run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from geopool.platforms import AT_ONCE, PLATFORMS, fence, tracing_for

_SKIPPED_PASSES = [
    "cpu-parallel-task-assigner",  # One worker per core beats XLA's threads.
    "cse_barrier_expander",  # A `fence` must outlive the fusion pass.
]

OPTIONS: dict[str, Any] = {
    # Sums by this library make a round 2.5 times as slow, and in jaxlib 0.10.2 they were wrong.
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_prefer_vector_width": 512,
    # Resuming promises the same bits, which atomic sums and autotuning would break.
    "xla_gpu_deterministic_ops": True,
}


@dataclass(frozen=True)
class Program:
    """A function that is compiled for a platform when it is first called."""

    function: Callable[..., Any]
    platform: str
    static: int
    spent: int
    short: bool
    nan_free: bool
    on_core: bool
    """Whether a core runs it. The self-check has a core run a GPU's form of the round."""

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        """Run it."""
        return self.jitted(*arguments, **named)

    @cached_property
    def jitted(self) -> Any:
        """JAX's own object, which can also trace and lower."""
        platform, options = PLATFORMS[self.platform], dict(OPTIONS)
        if platform.serial:
            # Compiled as one function, a loop with long sums fails to vectorise.
            platform = replace(platform, one_function=self.short)
            skipped = _SKIPPED_PASSES + ["small-while-loop-hoisting"] * (not self.short)
            options["xla_disable_hlo_passes"] = ",".join(skipped)
            options["xla_cpu_enable_fast_min_max"] = self.nan_free
        if self.on_core:
            # Higher levels unroll the short loops over runs, which then fail to vectorise.
            options["xla_backend_optimization_level"] = 1

        @wraps(self.function)
        def traced(*arguments: Any, **named: Any) -> Any:
            with tracing_for(platform):
                return self.function(*arguments, **named)

        return jax.jit(
            traced,
            static_argnums=range(self.static),
            donate_argnums=range(self.static, self.static + self.spent),
            compiler_options=dict(_understood(*options.items())),
        )


def jit(
    function: Callable[..., Any],
    platform: str,
    static: int = 0,
    spent: int = 0,
    terms: int = 0,
    nan_free: bool = False,
    form: str | None = None,
) -> Program:
    """`function` compiled for a platform, with its first `static` arguments fixed in the code.

    The next `spent` arguments give their memory to the result, and cannot be used again.
    `terms` may say how long its longest sums are, and `nan_free` that it never meets a NaN.
    It is traced in the `form` that suits another platform, if one is named.
    """
    on_core = PLATFORMS[platform].serial
    return _program(function, form or platform, static, spent, terms <= AT_ONCE, nan_free, on_core)


_program = cache(Program)


@cache
def _understood(*options: tuple[str, Any]) -> tuple[tuple[str, Any], ...]:
    """Those of the options that this XLA knows. It refuses others, and it renames them freely."""
    try:
        jax.jit(lambda: ()).lower().compile(dict(options))
    except jax.errors.JaxRuntimeError:
        return sum((_understood(x) for x in options), ()) if len(options) > 1 else ()
    return options


def seed_words(seed: int) -> np.ndarray:
    """All 64 bits of a seed, as the two words of a key."""
    return np.array(divmod(seed, 2**32), np.uint32)


def hashed(key: Array, first: ArrayLike, second: ArrayLike) -> Array:
    """Two random words for each pair of counters, along a new leading axis.

    They depend on the key and the pair alone, so drawing more changes no existing draw.
    A key's two words may be arrays, which broadcast against the counters.
    """
    # Threefry, written out: on a core JAX's own is a loop, which cannot be fused with its readers.
    high, low, a, b = jnp.broadcast_arrays(*key, jnp.uint32(first), jnp.uint32(second))
    keys = high, low, high ^ low ^ np.uint32(0x1BD11BDA)
    a, b = a + high, b + low
    for step in range(1, 6):
        for turn in (13, 15, 26, 6) if step % 2 else (17, 29, 16, 24):
            a += b
            b = a ^ (b << turn | b >> 32 - turn)
        a, b = a + keys[step % 3], b + keys[(step + 1) % 3] + step
    return jnp.stack([a, b])


def stream(key: Array, round_: ArrayLike, count: int) -> Array:
    """Random words by [count, lane], which depend on each lane's 64-bit key and its round alone.

    They are Steele, Lea and Flood's SplitMix64, which a core makes five times as fast as `hashed`.
    """
    pairs = jnp.arange(-(-count // 2), dtype=jnp.uint64)[:, None]
    step = np.uint64(0x9E3779B97F4A7C15)
    bits = (key + (jnp.uint64(round_) << 32) * step)[None] + (pairs + 1) * step
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    bits = fence(bits ^ bits >> 31)
    halves = bits[:, None] >> np.array([0, 32], np.uint64)[None, :, None]
    return fence(halves.astype(jnp.uint32)).reshape(-1, len(key))[:count]


def uniform(words: Array) -> Array:
    """Random words as float64 numbers strictly between 0 and 1."""
    return (words.astype(jnp.float64) + 0.5) / 2**32
