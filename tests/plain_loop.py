"""The community as a plain NumPy loop, straight from its definition.

It shares only the random draws with geopool. It works on probabilities, not logarithms, in
extended precision, one agent at a time.
"""

from dataclasses import dataclass, field

import jax
import numpy as np
from scipy.special import rel_entr, xlogy

from geopool import runtime

LONG = np.longdouble


def coin(hypotheses=11):
    biases = np.arange(hypotheses) / (hypotheses - 1)
    return np.stack([1 - biases, biases], axis=1)


def draws(seed, run, rounds, agents, flips=1):
    """Uniform draws for flips and for misreadings, each by [round, flip, agent]."""
    with jax.enable_x64(True):
        keys = runtime.hashed(runtime.seed_words(seed), run, np.arange(1, flips + 1)).T
        grid = np.arange(rounds)[:, None], np.arange(agents)[None]
        words = np.array([runtime.hashed(key, *grid) for key in keys])
    return (words.transpose(1, 2, 0, 3) + 0.5) / 2**32


def outcomes_of(seed, run, rounds, true_chances, misread, flips=1):
    """What each agent reads, by [round, flip, agent]."""
    for_flip, for_reading = draws(seed, run, rounds, len(misread), flips)
    kinds = len(true_chances)
    outcomes = kinds - 1 - np.searchsorted(np.cumsum(true_chances[::-1])[:-1], for_flip, "right")
    for at in zip(*np.nonzero(for_reading < misread), strict=True):
        wrong = 1 + int(for_reading[at] / misread[at[2]] * (kinds - 1))
        outcomes[at] = (outcomes[at] + wrong) % kinds
    return outcomes


@dataclass
class Agent:
    p: np.ndarray
    update: str = "expl"
    c: float = 0.0
    scale: float = 1.0
    epsilon: float = 0.0
    neighbours: int = 1
    record: list = field(default_factory=list)


def counts_of(seen, chances):
    return np.bincount(seen, minlength=chances.shape[1])


def top(values):
    return np.isclose(values, values.max(), rtol=1e-11, atol=1e-11)


def likeliest(seen, chances):
    return top(xlogy(counts_of(seen, chances), chances).sum(axis=1))


def updated(agent, seen, chances):
    """An unnormalised credence."""
    likelihood = chances[:, seen].astype(LONG).prod(axis=1)
    joint = agent.p * likelihood
    evidence = joint.sum()
    match agent.update:
        case "bayes":
            return joint
        case "expl":
            return joint + agent.c * likeliest(agent.record, chances)
        case "expl_last":
            return joint + agent.c * likeliest(seen, chances)
        case "scaled":
            return agent.p * likelihood**agent.scale
        case "scaled_local":
            return agent.p * likelihood**agent.neighbours
        case _ if evidence == 0:
            return joint
        case "expl_douven":
            frequencies = counts_of(agent.record, chances) / len(agent.record)
            nearest = top(-((chances - frequencies) ** 2).sum(axis=1))
            return joint / evidence + agent.c * nearest / nearest.sum()
        case "good":
            g = np.log(np.where(likelihood > 0, likelihood, 1) / evidence)
            return joint * (1 + agent.c * np.sign(g) * (1 - np.exp(-8 * g**2)))
        case "popper":
            return joint * (1 + agent.c * (likelihood - evidence) / (likelihood + evidence))


def pooled(pool, ps, alpha):
    """An unnormalised credence."""
    match pool:
        case "linear":
            return ps.mean(axis=0)
        case "geometric":
            return (ps ** (LONG(1) / len(ps))).prod(axis=0)
        case "multiplicative":
            return (ps**alpha).prod(axis=0)
        case "harmonic":
            return (ps > 0).all(axis=0) / (1 / np.where(ps > 0, ps, 1)).sum(axis=0)


def apart(distance, p, qs):
    match distance:
        case "l1":
            return abs(p - qs).sum(axis=1)
        case "l2":
            return np.sqrt(((p - qs) ** 2).sum(axis=1))
        case "hellinger":
            return np.sqrt(((np.sqrt(p) - np.sqrt(qs)) ** 2).sum(axis=1) / 2)
        case "jensen_shannon":
            p, qs = (np.where(x > 1e-300, x, 0).astype(float) for x in (p, qs))
            nats = (rel_entr(p, (p + qs) / 2) + rel_entr(qs, (p + qs) / 2)).sum(axis=1) / 2
            return np.sqrt(np.maximum(nats, 0) / np.log(2))


def play(agents, outcomes, chances, pool="geometric", alpha=1, distance="l1", every=1, hears=None):
    """Credences before and after pooling, by [round, agent, hypothesis], and stuck counts."""
    before, after, stuck = [], [], np.zeros((len(outcomes), len(agents)))
    hears = np.ones((len(agents),) * 2, bool) if hears is None else hears

    def adopt(at, agent, mass):
        if mass.sum() > 0:
            agent.p = mass / mass.sum()
        else:
            stuck[at] += 1

    for now, seen in enumerate(outcomes):
        for i, agent in enumerate(agents):
            agent.record += list(seen[:, i])
            adopt((now, i), agent, updated(agent, seen[:, i], chances))
        ps = np.array([agent.p for agent in agents], LONG)
        for i, agent in enumerate(agents):
            if agent.epsilon > 0 and (now + 1) % every == 0:
                near = apart(distance, ps[i], ps) <= agent.epsilon * (1 + 1e-5)
                near = near & hears[i] | (np.arange(len(agents)) == i)
                agent.neighbours = near.sum()
                if agent.neighbours > 1:
                    adopt((now, i), agent, pooled(pool, ps[near], alpha))
        before.append(ps)
        after.append([agent.p for agent in agents])
    return np.array(before), np.array(after, LONG), stuck


def upco_on_a_ring(heads):
    """Credences of Bayesians who multiply those of five agents, by [round, agent, hypothesis]."""
    logs, credences = np.zeros((heads.shape[1], 11), LONG), []
    for seen in heads:
        logs += xlogy(1, coin()[:, seen].T)
        logs = sum(np.roll(logs, step, axis=0) for step in range(-2, 3))
        logs -= logs.max(axis=1, keepdims=True)
        credences.append(np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True))
    return np.array(credences)


def brier(credences, truth):
    """By round."""
    return ((credences - np.eye(credences.shape[-1])[truth]) ** 2).sum(axis=-1).mean(axis=-1)


def camps(ps, width=0.01):
    count = 0
    while len(ps):
        ps, count = ps[apart("l1", ps[0], ps) > width], count + 1
    return count


def measures(before, after, stuck, truth, ideal, threshold=0.9):
    """Every measure of one run."""
    rounds, _, hypotheses = after.shape
    right = (after[:, :, truth] > threshold).mean(axis=1) > 0.5
    cumulative = np.cumsum(after - np.eye(hypotheses)[truth], axis=-1)
    with np.errstate(divide="ignore"):
        log_score = -np.log(after[:, :, truth]).mean(axis=1).sum()
    return {
        "brier": brier(after, truth).sum(),
        "brier_before": brier(before, truth).sum(),
        "log_score": log_score,
        "rps": (cumulative**2).sum(axis=-1).mean(axis=1).sum() / (hypotheses - 1),
        "gap": ((after - ideal[:, None]) ** 2).sum(axis=-1).mean(axis=1).sum(),
        "speed": right.argmax() + 1 if right.any() else rounds + 1,
        "speed_missed": not right.any(),
        "wrong_consensus": np.delete((after[-1] > 0.5 + 1e-5).all(axis=0), truth).any(),
        "camps": camps(after[-1]),
        "stuck": stuck.sum(),
    }


def posterior(outcomes, chances, priors):
    """Bayes on everyone's flips from the geometric pool of the priors, by [round, hypothesis]."""
    counts = np.cumsum([counts_of(seen.ravel(), chances) for seen in outcomes], axis=0)
    logs = xlogy(counts[:, None], chances[None]).sum(axis=-1) + xlogy(1, priors).mean(axis=0)
    mass = np.exp(logs - logs.max(axis=1, keepdims=True))
    return mass / mass.sum(axis=1, keepdims=True)
