"""The community as a plain NumPy loop, straight from its definition.

It shares only the random draws with geopool. It works on probabilities, not logarithms, in
extended precision, one agent at a time.
"""

from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
from jax.extend.random import threefry2x32_p
from scipy.special import rel_entr, xlogy

from geopool.models.community.engine.structure import DRIFTS

LONG = np.longdouble


def coin(hypotheses=11):
    biases = np.arange(hypotheses) / (hypotheses - 1)
    return np.stack([1 - biases, biases], axis=1)


def threefry(key, first, second):
    """JAX's own hash of some counters, in pieces of one length so that it compiles once."""
    given = np.array(np.broadcast_arrays(*key, first, second), np.uint32)
    flat = given.reshape(4, -1)
    pieces = np.pad(flat, [(0, 0), (0, -flat.shape[1] % 4096)]).reshape(4, -1, 4096)
    words = np.hstack([np.array(threefry2x32_p.bind(*x)) for x in pieces.swapaxes(0, 1)])
    return words[:, : flat.shape[1]].reshape(2, *given.shape[1:])


def draws(seed, run, rounds, agents, flips=1):
    """Uniform draws for flips and for misreadings, each by [round, flip, agent]."""
    keys = threefry(divmod(seed, 2**32), run, np.arange(1, flips + 1)).T
    words = np.array([threefry(key, *np.ogrid[:rounds, :agents]) for key in keys])
    return (words.transpose(1, 2, 0, 3) + 0.5) / 2**32


def truths_of(seed, run, rounds, first, drift, prior):
    """The truth of each round."""
    words = threefry(threefry(divmod(seed, 2**32), run, DRIFTS), np.arange(rounds), 0)
    truths = [first]
    for whether, which in (words.T + 0.5) / 2**32:
        truths.append(chosen(prior, which) if whether < drift else truths[-1])
    return np.array(truths[1:])


def chosen(chances, uniform):
    return len(chances) - 1 - np.searchsorted(np.cumsum(chances[::-1])[:-1], uniform, "right")


def outcomes_of(seed, run, rounds, true_chances, misread, flips=1):
    """What each agent reads, by [round, flip, agent]. The chances may have a row per round."""
    for_flip, for_reading = draws(seed, run, rounds, len(misread), flips)
    kinds = np.shape(true_chances)[-1]
    by_round = np.broadcast_to(true_chances, (rounds, kinds))
    outcomes = np.array([chosen(*pair) for pair in zip(by_round, for_flip, strict=True)])
    for at in zip(*np.nonzero(for_reading < misread), strict=True):
        wrong = 1 + int(for_reading[at] / misread[at[2]] * (kinds - 1))
        outcomes[at] = (outcomes[at] + wrong) % kinds
    return outcomes


def at_rates(outcomes, rates):
    """The outcomes, with -1 for those past each agent's rate."""
    seen = np.full_like(outcomes, -1)
    for agent, rate in enumerate(Fraction(str(rate)) for rate in rates):
        for now in range(len(outcomes)):
            due = int(rate * (now + 1)) - int(rate * now)
            seen[now, :due, agent] = outcomes[now, :due, agent]
    return seen


@dataclass
class Agent:
    p: np.ndarray
    update: str = "expl"
    c: float = 0.0
    scale: float = 1.0
    epsilon: float = 0.0
    self_weight: float = 1.0
    trust: float = 1.0
    announces: str = "credence"
    neighbours: int = 1
    record: list = field(default_factory=list)


def counts_of(seen, chances):
    return np.array([list(seen).count(outcome) for outcome in range(chances.shape[1])])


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
        case "none":
            return agent.p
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


def pooled(pool, ps, alpha, weights=None):
    """An unnormalised credence."""
    w = np.ones((len(ps), 1), LONG) if weights is None else np.array(weights, LONG)[:, None]
    match pool:
        case "linear":
            return (w * ps).sum(axis=0)
        case "geometric":
            return (ps ** (w / w.sum())).prod(axis=0)
        case "multiplicative":
            return (ps ** (w * alpha)).prod(axis=0)
        case "harmonic":
            return (ps > 0).all(axis=0) / (w / np.where(ps > 0, ps, 1)).sum(axis=0)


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
    """Credences before and after pooling, by [round, agent, hypothesis], and stuck counts.

    `hears` has the weights of the edges, by listener and source.
    """
    before, after, stuck = [], [], np.zeros((len(outcomes), len(agents)))
    hears = np.ones((len(agents),) * 2) if hears is None else hears
    priors, trust = np.array([x.p for x in agents]), np.array([x.trust for x in agents])
    lies = np.array([[agent.announces == "prior"] for agent in agents])

    def adopt(at, agent, mass):
        if mass.sum() > 0:
            agent.p = mass / mass.sum()
        else:
            stuck[at] += 1

    for now, seen in enumerate(outcomes):
        for i, agent in enumerate(agents):
            if len(own := seen[seen[:, i] >= 0, i]):
                agent.record += own.tolist()
                adopt((now, i), agent, updated(agent, own, chances))
        ps = np.array([agent.p for agent in agents], LONG)
        told, pools = np.where(lies, priors, ps), {}
        for i, agent in enumerate(agents):
            if agent.epsilon > 0 and (now + 1) % every == 0:
                near = apart(distance, ps[i], told) <= agent.epsilon * (1 + 1e-5)
                weights, voices = near * hears[i] * trust, told.copy()
                weights[i], voices[i] = agent.self_weight, ps[i]
                agent.neighbours = 1 + np.count_nonzero(np.delete(weights, i))
                if agent.neighbours > 1:
                    say, heard = weights > 0, (weights.tobytes(), lies[i, 0] and i + 1)
                    if heard not in pools:  # Powers in extended precision are slow.
                        pools[heard] = pooled(pool, voices[say], alpha, weights[say])
                    adopt((now, i), agent, pools[heard])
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
    """By round. The truth is one hypothesis, or one for each round."""
    return (errors(credences, truth) ** 2).sum(axis=-1).mean(axis=-1)


def errors(credences, truth):
    return credences - np.eye(credences.shape[-1])[np.reshape(truth, (-1, 1))]


def camps(ps, width=0.01):
    count = 0
    while len(ps):
        ps, count = ps[apart("l1", ps[0], ps) > width], count + 1
    return count


def measures(before, after, stuck, truth, ideal, threshold=0.9):
    """Every measure of one run."""
    rounds, _, hypotheses = after.shape
    truth = np.broadcast_to(truth, rounds)
    in_truth = after[np.arange(rounds), :, truth]
    right = (in_truth > threshold).mean(axis=1) > 0.5
    cumulative = np.cumsum(errors(after, truth), axis=-1)
    with np.errstate(divide="ignore"):
        log_score = -np.log(in_truth).mean(axis=1).sum()
    return {
        "brier": brier(after, truth).sum(),
        "brier_before": brier(before, truth).sum(),
        "log_score": log_score,
        "rps": (cumulative**2).sum(axis=-1).mean(axis=1).sum() / (hypotheses - 1),
        "gap": ((after - ideal[:, None]) ** 2).sum(axis=-1).mean(axis=1).sum(),
        "speed": right.argmax() + 1 if right.any() else rounds + 1,
        "speed_missed": not right.any(),
        "wrong_consensus": np.delete((after[-1] > 0.5 + 1e-5).all(axis=0), truth[-1]).any(),
        "camps": camps(after[-1]),
        "stuck": stuck.sum(),
    }


def posterior(outcomes, chances, priors):
    """Bayes on everyone's flips from the geometric pool of the priors, by [round, hypothesis]."""
    counts = np.cumsum([counts_of(seen.ravel(), chances) for seen in outcomes], axis=0)
    logs = xlogy(counts[:, None], chances[None]).sum(axis=-1) + xlogy(1, priors).mean(axis=0)
    mass = np.exp(logs - logs.max(axis=1, keepdims=True))
    return mass / mass.sum(axis=1, keepdims=True)


def tracking(outcomes, chances, priors, drift):
    """`posterior`, for a truth that is drawn again from the mean prior with chance `drift`."""
    p, credences = pooled("geometric", priors, 1), []
    for seen in outcomes:
        p = (1 - drift) * p / p.sum() + drift * priors.mean(axis=0)
        p = p * chances[:, seen[seen >= 0]].astype(LONG).prod(axis=1)
        credences.append(p / p.sum())
    return np.array(credences)
