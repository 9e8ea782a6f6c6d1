"""How well forecasters and pools did: the leaderboard, and their calibration."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from geopool.forecasts.data import Block, Forecasts, scores
from geopool.forecasts.ranking import standings
from geopool.pooling.kernels import compute
from geopool.rules.logspace import log

MANY = 200
"""From this many resolved questions, calibration is judged in tenths, and not in fifths."""


def brier_convention(forecasts: Forecasts) -> str:
    """What the leaderboard's Brier score is."""
    plain, summed = "(p − outcome)², from 0 to 1", "Σ(p − [true])² over options, from 0 to 2"
    if not forecasts.has_options:
        return f"the mean of {plain}: half the sum over hypotheses that a sweep uses"
    if (forecasts.options != "").all():
        return f"the mean of {summed}, as in a sweep"
    return f"the mean of {plain}, for a yes or no, and of {summed}"


def grade(
    forecasts: Forecasts,
    blocks: list[Block],
    pools: Mapping[str, list[np.ndarray]],
    kinds: list[str],
    scored: np.ndarray,
    settings: dict[str, Any],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The leaderboard and the calibration, given each pool's log probabilities in each block.

    The pools answer for every `scored` question: where one is undefined, it has the worst score.
    """
    entrants = pd.DataFrame({"name": [*forecasts.forecasters, *pools]})
    entrants["kind"] = ["forecaster"] * len(forecasts.forecasters) + kinds
    bins = 10 if (forecasts.truth >= 0).sum() >= MANY else 5
    binned = np.zeros((3, len(entrants) * bins))
    baseline, parts = np.zeros(len(forecasts.questions)), []
    for index, block in enumerate(blocks):
        log_p = np.stack([each[index] for each in pools.values()])
        numbers = len(forecasts.forecasters) + np.arange(len(pools))[:, None]
        known = scored[block.questions]
        added = np.where(known, numbers, -1)
        who = np.vstack([block.who, added])
        who[:, ~block.truth.any(axis=0)] = -1
        shown = forecasts.shown[block.answers] & (block.answers >= 0)
        binned += _binned(block, log_p, who, shown, bins, binned.shape[1])
        each = _graded(block, log_p, is_plain=~shown[0])
        baseline[block.questions] = each[settings["score"]][-1]
        question = np.broadcast_to(block.questions, who.shape)
        parts.append([x[who >= 0] for x in (who, question, each["brier"][:-1], each["log"][:-1])])

    who, question, brier, logs = map(np.concatenate, zip(*parts, strict=True))
    board = _means(entrants, _sums(who, brier, logs, len(entrants)), ["questions", "brier", "log"])
    score = brier if settings["score"] == "brier" else logs
    places = standings(who, question, score, baseline, settings["level"], brier)
    repeated = entrants.loc[entrants.index.repeat(bins)]
    calibration = _means(repeated, binned, ["forecasts", "probability", "frequency"])
    board = board.loc[places.index].join(places)
    return board.reset_index(drop=True), calibration.reset_index(drop=True)


def _graded(block: Block, log_p: np.ndarray, is_plain: np.ndarray) -> dict[str, np.ndarray]:
    """The scores by question of each seat, then of each pool, and last of the seats' mean."""
    seated = block.who >= 0
    mean = block.p.sum(axis=0, where=seated[:, None]) / seated.sum(axis=0)
    each = compute(_scores, block.p, log_p, mean, block.truth)
    of_pools = each["brier"][len(seated) : -1]
    of_pools[log_p.max(axis=1) == -np.inf] = 2
    each["brier"] /= np.where(is_plain, 2, 1)
    return each


def _binned(
    block: Block, log_p: np.ndarray, who: np.ndarray, shown: np.ndarray, bins: int, size: int
) -> np.ndarray:
    """`_sums` of the forecasts and the outcomes in each entrant's bins."""
    p = np.concatenate([block.p, np.exp(log_p)])
    stated = ((who >= 0) & p.any(axis=1))[:, None] & shown
    p, entrant, truth = (x[stated] for x in np.broadcast_arrays(p, who[:, None], block.truth))
    # The margin keeps a pool of 0.3, which rounding may leave a hair below, in its bin.
    return _sums(
        entrant * bins + np.minimum((p * bins + 1e-9).astype(int), bins - 1), p, truth, size
    )


def _scores(stated: Array, pools: Array, mean: Array, truth: Array) -> dict[str, Array]:
    log_p = jnp.concatenate([log(stated), pools, log(mean)[None]])
    return scores(jnp.moveaxis(log_p, 1, 0), truth)


def _sums(group: np.ndarray, first: np.ndarray, second: np.ndarray, size: int) -> np.ndarray:
    return np.stack([np.bincount(group, values, size) for values in (None, first, second)])


def _means(labels: pd.DataFrame, sums: np.ndarray, columns: list[str]) -> pd.DataFrame:
    """The count and the two means of each group that has any members."""
    count, *totals = sums[:, sums[0] > 0]
    values = [count.astype(int), *(total / count for total in totals)]
    return labels[sums[0] > 0].assign(**dict(zip(columns, values, strict=True)))
