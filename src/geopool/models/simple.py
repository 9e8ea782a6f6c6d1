"""Models made from a pure JAX function of one cell.

The function's arguments are the model's keys, and it returns a dict of outputs. If it has an
argument called `key`, it is random, and gets a JAX key made from the seed and the run alone.
"""

import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Jaxpr, Literal, jaxprs_in_params, subjaxprs

from geopool import runtime
from geopool.errors import InputError, unknown
from geopool.keys import Key, Number, flag, text
from geopool.models.contract import Batch, Job, Kernel, Model, Output
from geopool.platforms import PLATFORMS
from geopool.rules.custom import DRAWS_ONCE, trace

Function = Callable[..., Mapping[str, Any]]

BATCH_WORK = 10**9
"""The numbers for a core to compute in one batch, so that a killed sweep loses only seconds."""

_STEPS = ("floor", "ceil", "round", "sign", "rem", "sort", "reduce_precision", "stop_gradient")
"""The operations from floats to floats whose changes a derivative can miss."""


def simple_model(
    function: Function,
    *keys: Key,
    outputs: Mapping[str, Output] | None = None,
    coords: Mapping[str, Any] | None = None,
) -> Model:
    """A model that sweeps `function`. With no other arguments, this is a decorator.

    An argument with no `Key` gets one from its default. A float is a number, whose values are
    computed in one batch. An int, a bool or a string is a choice, which is fixed in the compiled
    code and so may set a shape. `outputs` may describe any output, and `coords` label its axes.

    >>> from geopool import sweep
    >>> @simple_model
    ... def streak(bias=0.5, flips=3):
    ...     return {"chance": bias**flips}
    >>> sweep(model=streak, bias=[0.5, 1], flips=2).chance.values.tolist()
    [0.25, 1.0]
    """
    arguments = inspect.signature(function).parameters
    name, summary = introduce(function, keys)
    given = {key.name: key for key in keys}
    every = tuple(given.get(n) or key_for(name, x) for n, x in arguments.items() if n != "key")

    def build(job: Job) -> Kernel:
        shapes, digest, jaxpr = trace_model(name, function, every, job)
        described, labels = describe(shapes, outputs or {}, coords or {}, job)
        usual = 4096 if "key" in arguments else Kernel.lanes
        return simple_kernel(
            function,
            job,
            described,
            labels,
            variant=digest,
            lanes=min(BATCH_WORK // work_of(jaxpr), usual),
            lane_bytes=1024 + 32 * largest_array(jaxpr),
        )

    return Model(name, summary, every, build)


def introduce(function: Callable[..., Any], keys: Iterable[Key]) -> tuple[str, str]:
    """The name and the help of a function's model. Each of the `keys` must be for an argument."""
    arguments = inspect.signature(function).parameters
    name = getattr(function, "__name__", "").strip("<>") or "custom"
    for stray in {key.name for key in keys} - arguments.keys():
        raise unknown(f"argument of {name}", stray, arguments)
    return name, (inspect.getdoc(function) or "a model of your own").splitlines()[0]


def simple_kernel(
    function: Function,
    job: Job,
    outputs: Mapping[str, Output],
    coords: Mapping[str, Any] | None = None,
    given: Mapping[str, Any] | None = None,
    random: bool | None = None,
    at_once: int = 0,
    **options: Any,
) -> Kernel:
    """The kernel that maps `function` over a batch. `options` are further fields of `Kernel`.

    Each argument comes from `given`, or else from the job. Arrays are data, so other contents of
    the same shape need no compilation. Any other value is fixed in the code, and must be hashable.
    `random=False` says that the function leaves its `key` unused. With `at_once`, a batch goes so
    many cells at a time on a core, which keeps a large working memory in the cache. `lanes` is a
    good batch for a core, and a GPU gets more.
    """
    platform = PLATFORMS[job.platform]
    options["lanes"] = max(options.get("lanes", Kernel.lanes), 1) * platform.speed
    given = given or {}
    names = inspect.signature(function).parameters
    values = {n: given[n] if n in given else job.values[n] for n in names if n != "key"}
    arrays = {name: x for name, x in values.items() if isinstance(x, np.ndarray)}
    shared = {name: cast(x, job.dtype) for name, x in arrays.items() if name in given}
    numbers = [name for name in arrays if name not in given]
    for name in numbers:
        _refuse_unrepresentable(name, arrays[name], job.dtype)
    fixed = tuple((name, x) for name, x in values.items() if name not in arrays)
    random = "key" in names if random is None else random
    variant = options.get("variant", "")
    program = _Program(
        function, fixed, "key" in names, at_once * platform.serial, job.dtype, variant
    )
    compiled = runtime.jit(_run, job.platform, static=1)
    seed = runtime.seed_words(job.seed)

    def inputs(batch: Batch) -> tuple[Any, ...]:
        cells = {name: cast(batch.numbers[name], job.dtype) for name in numbers}
        return cells, shared, seed, batch.draws if random else batch.runs[None, :1]

    def compute(batch: Batch) -> dict[str, np.ndarray]:
        results = compiled(program, *inputs(batch))
        return {n: np.broadcast_to(x, batch.live.shape + x.shape[2:]) for n, x in results.items()}

    def slopes(batch: Batch, name: str) -> tuple[Any, Any]:
        differentiate = runtime.jit(_slope, job.platform, static=3)
        value, slope = differentiate(program, job.objective, name, *inputs(batch))
        return np.broadcast_to(value, batch.live.shape), np.broadcast_to(slope, batch.live.shape)

    if job.tuned and job.objective in outputs:
        example = inputs(Batch.single(arrays))
        if (smooth := _is_smooth(program, job, *example)) is not None:
            options = {"slopes": slopes, "smooth": smooth} | options
    return Kernel(compute, outputs, coords or {}, random, reads_draws=True, **options)


class _Program(NamedTuple):
    """All that decides the compiled code, so that equal programs share one compilation."""

    function: Function
    fixed: tuple[tuple[str, Any], ...]
    takes_key: bool
    at_once: int
    dtype: np.dtype[Any]
    variant: str


def _run(
    program: _Program, cells: dict[str, Array], shared: dict[str, Array], seed: Array, draws: Array
) -> dict[str, Array]:
    """Each output by cell and run. If no number is read, one cell stands for all."""

    def one(numbers: dict[str, Array], run: Array) -> dict[str, Array]:
        draws = {"key": jax_key(seed, run)} if program.takes_key else {}
        results = program.function(**numbers, **shared, **dict(program.fixed), **draws)
        return {name: jnp.asarray(x).astype(program.dtype) for name, x in results.items()}

    def some(by_cell: tuple[dict[str, Array], Array | None]) -> dict[str, Array]:
        cells, own = by_cell
        over_runs = jax.vmap(one, (None, 0))
        if own is not None:
            return jax.vmap(over_runs)(cells, own)
        return jax.vmap(over_runs, (0, None), axis_size=None if cells else 1)(cells, draws[0])

    by_cell = cells, draws if len(draws) > 1 else None
    if not program.at_once:
        return some(by_cell)
    # Padding the last piece, unlike `lax.map`'s own batches, compiles the function only once.
    count = len(next(iter(cells.values())))
    piece = min(program.at_once, count)
    padded = np.minimum(np.arange(count + -count % piece), count - 1).reshape(-1, piece)
    pieces = jax.tree.map(lambda x: x[padded], by_cell)
    return {n: lax.collapse(x, 0, 2)[:count] for n, x in lax.map(some, pieces).items()}


def _slope(
    program: _Program, objective: str, name: str, cells: dict[str, Array], *rest: Any
) -> tuple[Array, Array]:
    """The objective and its derivative along one number, each by cell and run."""

    def loss(values: Array) -> Array:
        return _run(program, cells | {name: values}, *rest)[objective]

    return jax.jvp(loss, (cells[name],), (jnp.ones_like(cells[name]),))


def _is_smooth(program: _Program, job: Job, cells: dict[str, Any], *rest: Any) -> bool | None:
    """Whether the objective has no jumps along the tuned keys, or None if it has no derivative."""

    def loss(tuned: dict[str, Array]) -> Array:
        return _run(program, cells | tuned, *rest)[job.objective]

    if not all(name in cells and cells[name].dtype.kind == "f" for name in job.tuned):
        return None
    tuned = {name: cells[name] for name in job.tuned}
    with jax.enable_x64(True):
        try:
            jax.eval_shape(lambda x: jax.jvp(loss, (x,), (x,)), tuned)
        except (TypeError, ValueError, NotImplementedError):
            return None
        return _dependence(jax.make_jaxpr(loss)(tuned).jaxpr, [1] * len(tuned)) != [2]


def jax_key(words: Any, number: Any) -> Array:
    """The random key of a run or a round, from the two words of a seed."""
    return jax.random.fold_in(jax.random.wrap_key_data(words, impl="threefry2x32"), number)


def cast(values: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """An array with this precision, if it is of floats."""
    return values.astype(dtype, copy=False) if values.dtype.kind == "f" else values


def _refuse_unrepresentable(name: str, values: np.ndarray, dtype: np.dtype[Any]) -> None:
    """XLA would flush a tiny number to zero without a word."""
    limits, size = np.finfo(dtype), np.abs(values).astype(float)
    for value in values[(size > float(limits.max)) | ((size > 0) & (size < limits.tiny))][:1]:
        remedy = ": use precision=float64" if dtype == np.float32 else ""
        raise InputError(f"{name}={value:g} is beyond the range of {dtype}{remedy}")


def key_for(model: str, argument: inspect.Parameter) -> Key:
    """The key that an argument's default implies."""
    name, default = argument.name, argument.default
    if isinstance(default, bool):
        return Key(name, default, flag, "true or false")
    if isinstance(default, int) and argument.annotation not in (float, "float"):
        return Key(name, default, Number(whole=True), "a whole number")
    if isinstance(default, int | float):
        return Key(name, default, Number(), "a number", "number")
    if isinstance(default, str):
        return Key(name, default, text, "a word")
    raise InputError(f"{model} needs a default for {name} (a number, bool or string), or a Key")


def trace_model(
    name: str, function: Function, keys: Iterable[Key], job: Job
) -> tuple[dict[str, Any], str, Jaxpr]:
    """Each output's shape, a digest of what the function computes, and its program.

    Nothing is compiled.
    """
    values = {key.name: job.values[key.name] for key in keys}
    numbers = {n: cast(x[0], job.dtype) for n, x in values.items() if isinstance(x, np.ndarray)}
    random = "key" in inspect.signature(function).parameters
    names: list[str] = []

    def one(numbers: dict[str, Array], seed: Array) -> dict[str, Array]:
        results = function(**values | numbers, **({"key": jax_key(seed, 0)} if random else {}))
        if not isinstance(results, Mapping) or not results:
            raise TypeError('it must return a dict of outputs, like {"score": 0.5}')
        names.extend(results)
        return {output: jnp.asarray(x) for output, x in results.items()}

    traced, digest = trace(f"model {name!r}", one, numbers, runtime.seed_words(0))
    # A generator with a fixed seed gives the same trace twice, and shows only in the code.
    words = getattr(getattr(inspect.unwrap(function), "__code__", None), "co_names", ())
    seeded = {"default_rng", "RandomState", "Random", "seed"} & set(words)
    if random and seeded and not any(_dependence(traced.jaxpr.jaxpr, [0] * len(numbers) + [1])):
        raise InputError(f"model {name!r} {DRAWS_ONCE}")
    return {output: traced.out_info[output] for output in names}, digest, traced.jaxpr.jaxpr


def _dependence(jaxpr: Jaxpr, inputs: Sequence[int]) -> list[int]:
    """How each output depends on the inputs marked 1: not at all (0), smoothly (1), or not so (2).

    A loop or a branch is judged as a whole, which errs on the side of jumps.
    """
    known: dict[Any, int] = dict(zip(jaxpr.invars, inputs, strict=True))

    def level(variable: Any) -> int:
        return 0 if isinstance(variable, Literal) else known.get(variable, 0)

    def is_float(variable: Any) -> bool:
        return jnp.issubdtype(variable.aval.dtype, jnp.inexact)

    for equation in jaxpr.eqns:
        levels, inner = list(map(level, equation.invars)), list(jaxprs_in_params(equation.params))
        if not (most := max(levels, default=0)):
            continue
        if equation.primitive.name in ("jit", "pjit", "custom_jvp_call"):
            found = _dependence(inner[0], levels)
        elif inner:
            within = (_dependence(x, [*map(int, map(is_float, x.invars))]) for x in inner)
            found = [max(most, *itertools.chain(*within), 1)] * len(equation.outvars)
        else:
            rounds = equation.primitive.name in _STEPS or not all(map(is_float, equation.outvars))
            found = [2 if rounds else most] * len(equation.outvars)
        known.update(zip(equation.outvars, found, strict=True))
    return list(map(level, jaxpr.outvars))


def work_of(jaxpr: Jaxpr, guess: int = 1000) -> int:
    """About how many numbers a program computes. Loops of unknown length `guess` their trips."""
    work = 1
    for equation in jaxpr.eqns:
        trips = guess if equation.primitive.name == "while" else equation.params.get("length", 1)
        work += sum(getattr(x.aval, "size", 0) for x in equation.outvars)
        work += trips * sum(work_of(x, guess) for x in jaxprs_in_params(equation.params))
    return work


def largest_array(jaxpr: Jaxpr) -> int:
    """The size of the largest array that a program makes, in any of its loops or calls."""
    sizes = [getattr(x.aval, "size", 0) for equation in jaxpr.eqns for x in equation.outvars]
    return max([*sizes, *map(largest_array, subjaxprs(jaxpr))], default=0)


def describe(
    shapes: Mapping[str, Any], outputs: Mapping[str, Output], coords: Mapping[str, Any], job: Job
) -> tuple[dict[str, Output], dict[str, np.ndarray]]:
    """Every output and the labels of its axes, with defaults for those that were not given."""
    for stray in outputs.keys() - shapes.keys():
        raise unknown("output", stray, shapes)
    described, labels = {}, {dim: np.asarray(x) for dim, x in coords.items()}
    for name, result in shapes.items():
        output = outputs.get(name, Output(name))
        dims = output.dims or tuple(f"{name}_{axis}" for axis in range(result.ndim))
        wanted = [
            labels.setdefault(d, np.arange(n)).size
            for d, n in zip(dims, result.shape, strict=False)
        ]
        if len(dims) != result.ndim or tuple(wanted) != result.shape:
            raise InputError(f"output {name} has shape {result.shape}, which does not fit {dims}")
        described[name] = replace(output, dims=dims)
    summaries = [f"{name}_{part}" for name in shapes for part in ("mean", "sem")]
    for name in [*shapes, *labels]:
        if not str(name).isidentifier():
            raise InputError(f"{name!r} cannot name an output or axis: use letters, digits and _")
        if name in (*job.values, "run", *summaries) or (name in shapes and name in labels):
            raise InputError(f"an output or axis is called {name!r}, and that name is taken")
    return described, labels
