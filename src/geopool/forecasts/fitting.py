"""Fitting a pool's alpha and weights to the outcomes, and cross-validating the fit."""

__lazy_modules__ = ["optax"]

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jax import Array, lax

from geopool.errors import GeopoolError, InputError
from geopool.forecasts.data import Block, Forecasts, pooled, scores, seat_weights
from geopool.pooling.kernels import compute
from geopool.rules import Rule
from geopool.tables import name_key

STEPS = 200
"""The most steps of L-BFGS in one fit."""

TOLERANCE = 1e-7
"""The gradient of the mean score at which a fit stops."""


class Fit(NamedTuple):
    """What suits all the resolved questions best. Anything that was not fitted is None."""

    alpha: float | None
    weights: pd.Series | None


class Fitted(NamedTuple):
    """A fit, with each block's log probabilities under it, and under the other folds' fits."""

    fit: Fit
    log_p: list[np.ndarray]
    held_out: list[np.ndarray]


def deal(forecasts: Forecasts, scored: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each scored question's fold, which does not depend on the order of the rows, or else -1."""
    questions = sorted(np.flatnonzero(scored), key=lambda at: name_key(forecasts.questions[at]))
    if len(questions) < folds:
        raise InputError(
            f"a fit with folds={folds} needs at least {folds} questions with an outcome, "
            f"and there are {len(questions)}"
        )
    fold = np.full(len(scored), -1)
    fold[np.random.default_rng(seed).permutation(questions)] = np.arange(len(questions)) % folds
    return fold


def fit_pool(
    rule: Rule,
    blocks: list[Block],
    weights: pd.Series,
    parameters: dict[str, float],
    fold: np.ndarray,
    settings: dict[str, Any],
) -> Fitted | None:
    """The fit of a pool, if it has anything that is to be fitted."""
    given = weights.to_numpy()
    start = {"weights": given} | parameters
    free = [name for name in settings["fit"] if name in ("weights", *rule.parameters)]
    if not free:
        return None
    if "alpha" in free and "alpha" not in parameters:
        # The alpha of the geometric pool. At 1 a large crowd is so sure that no gradient is left.
        totals = np.concatenate([seat_weights(block, given).sum(axis=0) for block in blocks])
        start["alpha"] = 1 / totals[totals > 0].mean()

    def trained(training: np.ndarray) -> tuple[dict[str, Any], list[np.ndarray]]:
        arguments = (blocks, start, training, settings["shrink"])
        found = compute(_minimise, rule, settings["score"], tuple(free), *arguments, static=3)
        if not all(np.isfinite(value).all() for value in found.values()):
            raise GeopoolError(f"the fit of the {rule.name} pool diverged: raise shrink, or clip")
        others = {name: value for name, value in found.items() if name != "weights"}
        return found, [compute(pooled, rule, b, found["weights"], others, static=1) for b in blocks]

    found, log_p = trained(fold >= 0)
    held_out = [each.copy() for each in log_p]
    for left_out in range(settings["folds"]):
        _, predictions = trained((fold >= 0) & (fold != left_out))
        for block, kept, predicted in zip(blocks, held_out, predictions, strict=True):
            np.copyto(kept, predicted, where=fold[block.questions] == left_out)
    fit = Fit(
        float(found["alpha"]) if "alpha" in free else None,
        pd.Series(found["weights"], weights.index) if "weights" in free else None,
    )
    return Fitted(fit, log_p, held_out)


def _minimise(
    rule: Rule,
    score: str,
    free: tuple[str, ...],
    blocks: list[Block],
    start: dict[str, Array],
    training: Array,
    shrink: Array,
) -> dict[str, Array]:
    """The values that minimise the total score plus shrink·Σ ln²(value/start), by L-BFGS."""

    def values(logs: dict[str, Array]) -> dict[str, Array]:
        moved = start | {name: start[name] * jnp.exp(logs[name]) for name in free}
        # The weights keep their sum, since scaling them all would only be another alpha.
        return moved | {
            "weights": moved["weights"] * start["weights"].sum() / moved["weights"].sum()
        }

    def loss(logs: dict[str, Array]) -> Array:
        parameters = values(logs)
        weights = parameters.pop("weights")
        total = shrink * sum(jnp.square(each).sum() for each in logs.values())
        for block in blocks:
            each = scores(pooled(rule, block, weights, parameters), jnp.asarray(block.truth))
            total += jnp.where(training[block.questions], each[score], 0).sum()
        return total / training.sum()

    solver = optax.lbfgs()

    def step(carried: Any) -> Any:
        logs, state = carried
        value, gradient = optax.value_and_grad_from_state(loss)(logs, state=state)
        move, state = solver.update(
            gradient, state, logs, value=value, grad=gradient, value_fn=loss
        )
        return optax.apply_updates(logs, move), state

    def unfinished(carried: Any) -> Array:
        count, gradient = (optax.tree.get(carried[1], name) for name in ("count", "grad"))
        return (count == 0) | ((count < STEPS) & (optax.tree.norm(gradient) > TOLERANCE))

    origin = jax.tree.map(jnp.zeros_like, {name: start[name] for name in free})
    return values(lax.while_loop(unfinished, step, (origin, solver.init(origin)))[0])
