"""A job's values as the data that its runs share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from geopool.errors import InputError, unknown
from geopool.keys import Named
from geopool.models.community import inputs, kinds, networks
from geopool.models.community.structure import World
from geopool.runtime import seed_words

NEVER = 2**62


def make_world(values: Mapping[str, Any], seed: int) -> World:
    """The world of one job, as NumPy arrays."""
    chances, names = inputs.experiment(values["chances"], values["hypotheses"])
    kind = kinds.assign(values)
    priors, prior = _priors(values, names, kind, seed)
    mean_prior = np.bincount(prior, minlength=len(priors)) @ np.exp(priors) / len(prior)
    truth, true_chances = _truth(values, chances, names, mean_prior)
    misread = np.array([values[key] for key in kinds.sources(values, "misread")])
    flips = values["flips"]
    return World(
        seed=seed_words(seed),
        rounds=np.int64(values["rounds"]),
        pool_every=np.int64(values["pool_every"]),
        record_every=np.int64(values["record_every"] or NEVER),
        chances=chances,
        true_chances=true_chances,
        truth=truth,
        log_prior=priors.T,
        prior=prior.astype(np.int32),
        kind=kind,
        present=np.ones(len(kind), bool),
        misread=misread[kind],
        recorded=flips and inputs.recorded_outcomes(flips, chances.shape[1]),
        network=networks.wire(values, seed),
    )


def ignored_keys(values: Mapping[str, Any]) -> set[str]:
    """The keys of the world that make no difference to this one."""
    ignored = {"degree", "rewire", "directed"} - set(networks.network_keys(values["network"]))
    ignored |= {"truth"} if values["chances"] == "coin" else {"bias", "hypotheses"}
    for key in ("misread", "prior_a", "prior_b"):
        used = set(kinds.sources(values, key))
        ignored |= {key} - used if key == "misread" or values["prior"] == "beta" else {key} | used
    return ignored


def _priors(
    values: Mapping[str, Any], names: np.ndarray, kind: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct log priors, by prior and hypothesis, and which of them each agent has."""
    given, agents = values["prior"], len(kind)
    if given == "beta":
        a, b = (
            np.array([[values[key]] for key in kinds.sources(values, name)]) - 1
            for name in ("prior_a", "prior_b")
        )
        if values["chances"] != "coin" and (a.any() or b.any()):
            raise InputError("prior_a and prior_b are for the coin: give prior as a table")
        biases = np.linspace(0, 1, len(names))[None]
        rows, row = _log_power(biases, a) + _log_power(biases[:, ::-1], b), kind
    else:
        if isinstance(given, Named):
            table = given.value.values
        else:
            table = np.random.default_rng(seed).exponential(size=(agents, len(names)))
        if table.shape not in ((1, len(names)), (agents, len(names))):
            raise InputError(
                f"prior must have 1 or {agents} rows (agents) of {len(names)} columns "
                f"(hypotheses), not {table.shape[0]} of {table.shape[1]}"
            )
        rows, row = _log_power(table, np.ones((1, 1))), np.arange(agents) % len(table)
    totals = np.logaddexp.reduce(rows, axis=1, keepdims=True)
    if np.isinf(totals).any():
        raise InputError("prior_a and prior_b rule out both hypotheses: add hypotheses")
    distinct, which = np.unique((rows - totals)[row], axis=0, return_inverse=True)
    return distinct, which.ravel()


def _log_power(p: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(exponent > 0, exponent * np.log(p), 0.0)


def _truth(
    values: Mapping[str, Any], chances: np.ndarray, names: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray]:
    """`World.truth` and `World.true_chances`."""
    coin = values["chances"] == "coin"
    given = values["bias" if coin else "truth"]
    if given in ("prior", "even"):
        if values["flips"]:
            raise InputError(f"flips needs one true hypothesis, not {given}")
        return prior if given == "prior" else None, chances
    if not coin:
        if given not in names:
            raise unknown("truth", given, [*names, "prior", "even"])
        return (names == given).astype(float), chances

    nearest = abs(names - given).argmin()
    if abs(names[nearest] - given) < 1e-6:
        return 1.0 * (np.arange(len(names)) == nearest), chances
    if not values["off_grid"]:
        raise InputError(
            f"bias must be a hypothesis (a multiple of 1/{len(names) - 1}, such as "
            f"{names[nearest]:.6g}), not {given}; or set off_grid=true"
        )
    real = np.array([1 - given, given])
    fit = _log_power(chances, real[None]).sum(axis=1)  # the KL divergence, but for sign and shift
    if np.isinf(fit.max()):
        raise InputError(f"bias={given} is infinitely far from both hypotheses: add hypotheses")
    nearest = np.argmax(fit > fit.max() - 1e-12)
    return 1.0 * (np.arange(len(names)) == nearest), np.broadcast_to(real, chances.shape)
