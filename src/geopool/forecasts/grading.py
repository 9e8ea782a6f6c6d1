"""How well forecasters and pools did: the leaderboard, and their calibration."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from geopool.forecasts.data import Block, Forecasts, scores
from geopool.pooling.kernels import compute
from geopool.rules.logspace import log

MANY = 200
"""From this many resolved questions, calibration is judged in tenths, and not in fifths."""


def brier_convention(forecasts: Forecasts) -> str:
    """What the leaderboard's Brier score is."""
    if forecasts.has_options:
        return "the mean of Σ(p − [true])² over a question's answers, from 0 to 2, as in a sweep"
    return "the mean of (p − outcome)², from 0 to 1: half the sum over hypotheses that a sweep uses"


def grade(
    forecasts: Forecasts,
    blocks: list[Block],
    pools: Mapping[str, list[np.ndarray]],
    kinds: list[str],
    score: str,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The leaderboard and the calibration, given each pool's log probabilities in each block."""
    entrants = pd.DataFrame({"name": [*forecasts.forecasters, *pools]})
    entrants["kind"] = ["forecaster"] * len(forecasts.forecasters) + kinds
    bins = 10 if (forecasts.truth >= 0).sum() >= MANY else 5
    totals = np.zeros((3, len(entrants)))
    binned = np.zeros((3, len(entrants) * bins))
    shown = forecasts.shown
    for index, block in enumerate(blocks):
        log_p = np.stack([each[index] for each in pools.values()])
        numbers = len(forecasts.forecasters) + np.arange(len(pools))[:, None]
        who = np.vstack([block.who, np.where(log_p.max(axis=1) > -np.inf, numbers, -1)])
        counted = (who >= 0) & block.truth.any(axis=0)
        each = compute(_scores, block.p, log_p, block.truth)
        totals += _sums(who[counted], each["brier"][counted], each["log"][counted], len(entrants))
        p = np.concatenate([block.p, np.exp(log_p)])
        seat, slot, at = np.nonzero(counted[:, None] & shown[block.answers] & (block.answers >= 0))
        p = p[seat, slot, at]
        # The margin keeps a pool of 0.3, which rounding may leave a hair below, in its bin.
        cell = who[seat, at] * bins + np.minimum((p * bins + 1e-9).astype(int), bins - 1)
        binned += _sums(cell, p, block.truth[slot, at], binned.shape[1])

    board = _means(entrants, totals, ["questions", "brier", "log"])
    if not forecasts.has_options:
        board["brier"] /= 2
    repeated = entrants.loc[entrants.index.repeat(bins)]
    return (
        board.sort_values([score, "brier"], kind="stable", ignore_index=True),
        _means(repeated, binned, ["forecasts", "probability", "frequency"]),
    )


def _scores(stated: Array, pools: Array, truth: Array) -> dict[str, Array]:
    return scores(jnp.moveaxis(jnp.concatenate([log(stated), pools]), 1, 0), truth)


def _sums(group: np.ndarray, first: np.ndarray, second: np.ndarray, size: int) -> np.ndarray:
    return np.stack([np.bincount(group, values, size) for values in (None, first, second)])


def _means(labels: pd.DataFrame, sums: np.ndarray, columns: list[str]) -> pd.DataFrame:
    """The count and the two means of each group that has any members."""
    count, *totals = sums[:, sums[0] > 0]
    values = [count.astype(int), *(total / count for total in totals)]
    return (
        labels[sums[0] > 0].reset_index(drop=True).assign(**dict(zip(columns, values, strict=True)))
    )
