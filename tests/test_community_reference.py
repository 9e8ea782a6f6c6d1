"""The engine against the plain loop, on the tuned and the plain path, in mixes of every option."""

import networkx as nx
import numpy as np
import plain_loop
import pytest
from jobs import as_on, kernel_of
from scipy.stats import beta

import geopool
from geopool.rules import rule

UPDATES = [name for name in rule.update.rules if name != "none"]
POOLS = list(rule.pool.rules)
DISTANCES = list(rule.distance.rules)
MEASURES = ["brier_before", "log_score", "rps", "gap", "speed", "wrong_consensus", "camps"]


def random_mix(case):
    """Keys for geopool. The cases between them use every rule, on both paths."""
    rng = np.random.default_rng(case)
    keys = {
        "agents": [20, 70, 19][case % 3],
        "rounds": 53,
        "seed": case,
        "runs": 2,
        "pool": POOLS[(case + case // 4) % 4],
        "distance": DISTANCES[case % 4],
        "update": UPDATES[case % 8],
        "c": float(rng.choice([0.13, 0.57])),
        "scale": 2.5,
        "alpha": 0.047,
        "epsilon": [0, 0.073, 0.31, 2],
        "threshold": 0.6,
        "flips_per_round": int(rng.choice([1, 1, 3])),
        "pool_every": int(rng.choice([1, 1, 2])),
        "measures": MEASURES,
        "record_every": 10,
        "redraw": False,
    }
    hypotheses = 4 if case % 4 == 3 else int(rng.choice([6, 11, 21]))
    if case % 4 == 3:
        keys |= {"chances": rng.dirichlet(np.ones(3), hypotheses), "truth": "1"}
    else:
        keys |= {"hypotheses": hypotheses, "bias": 0.4, "prior_a": case % 3 + 1, "prior_b": 1.5}
    if case % 5 == 3:
        keys["prior"] = rng.dirichlet(np.ones(hypotheses), keys["agents"])
    if case % 2:
        keys |= {"kinds": ["most", "odd", "deaf"], "odd_share": 0.2, "deaf_share": 0.1}
        keys |= {"odd_update": UPDATES[(case + 3) % 8], "odd_c": 0.29, "odd_epsilon": 0.41}
        keys |= {"odd_misread": 0.2, "deaf_listens": False}
    if case >= 8:
        keys |= {"directed": case == 8, "isolates": True}
        edges = 3 * keys["agents"] if case == 9 else 2 * keys["agents"] if case == 10 else 25
        hub = [(0, other) for other in range(1, 12)]
        keys["network"] = np.array([*rng.integers(keys["agents"], size=(edges, 2)), *hub])
    return keys


def by_plain_loop(keys, epsilon, run, kind):
    n = keys["agents"]
    if "chances" in keys:
        chances, truth = keys["chances"], 1
        prior = np.ones(len(chances))
    else:
        chances, truth = plain_loop.coin(keys["hypotheses"]), round(0.4 * (keys["hypotheses"] - 1))
        prior = beta.pdf(chances[:, 1], keys["prior_a"], keys["prior_b"])
    priors = keys.get("prior", np.tile(prior / prior.sum(), (n, 1)))
    agents = []
    for name, p in zip(kind, priors, strict=True):
        own = {x: keys.get(f"{name}_{x}", keys[x]) for x in ("update", "c", "scale")}
        reach = keys.get(f"{name}_epsilon", epsilon) * keys.get(f"{name}_listens", True)
        agents.append(plain_loop.Agent(p, epsilon=reach, **own))
    hears = None
    if "network" in keys:
        graph = nx.empty_graph(n, nx.DiGraph if keys["directed"] else nx.Graph)
        graph.add_edges_from(keys["network"].tolist())
        hears = nx.to_numpy_array(graph) > 0
    misread = np.array([keys.get(f"{name}_misread", 0) for name in kind])
    outcomes = plain_loop.outcomes_of(
        keys["seed"], run, keys["rounds"], chances[truth], misread, keys["flips_per_round"]
    )
    rules = [keys[name] for name in ("pool", "alpha", "distance", "pool_every")]
    played = plain_loop.play(agents, outcomes, chances, *rules, hears)
    return played, truth, plain_loop.posterior(outcomes, chances, priors)


@pytest.mark.parametrize(
    ("case", "platform"),
    [
        *((n, "cpu") for n in (0, 1, 9)),
        (1, "gpu"),
        *(pytest.param(n, "cpu", marks=pytest.mark.thorough) for n in (2, 3, 4, 5, 6, 7, 8, 10)),
        *(pytest.param(n, "gpu", marks=pytest.mark.thorough) for n in (3, 6, 9)),
    ],
)
def test_random_mixes_match_the_plain_loop(case, platform, grouping, request):
    if case % 4 != 2:
        request.getfixturevalue("unchecked")
    keys = random_mix(case)
    unread = kernel_of(**keys).ignores
    ds = as_on(platform, **{k: x for k, x in keys.items() if k not in unread}, precision="float64")
    kind = np.full(keys["agents"], "most")
    if "kinds" in keys:
        odd, deaf = round(0.2 * len(kind)), round(0.1 * len(kind))
        kind[-odd - deaf :], kind[-deaf:] = "odd", "deaf"

    for run, epsilon in enumerate(keys["epsilon"]):
        found = ds.sel(epsilon=epsilon, run=run % 2)
        played, truth, ideal = by_plain_loop(keys, epsilon, run % 2, kind)
        for name, value in plain_loop.measures(*played, truth, ideal, 0.6).items():
            assert found[name] == pytest.approx(float(value), rel=1e-7, abs=1e-9), (name, epsilon)
        by_round = plain_loop.brier(played[1], truth)[9::10].astype(float)
        np.testing.assert_allclose(found.brier_by_round, by_round, rtol=1e-7, atol=1e-9)
        for group in keys.get("kinds", ()):
            own = [x[:, kind == group] for x in played]
            for name, value in plain_loop.measures(*own, truth, ideal, 0.6).items():
                stored = found[f"{name}_by_kind"].sel(kind=group)
                assert stored == pytest.approx(float(value), rel=1e-7, abs=1e-9), (name, group)


@pytest.mark.thorough
def test_recorded_credences_match_the_plain_loop(grouping, unchecked):
    ds = geopool.sweep(
        agents=20, rounds=60, c=0.3, epsilon=0.45, runs=1, measures="credences", record_every=1
    )
    agents = [plain_loop.Agent(np.full(11, 1 / 11), c=0.3, epsilon=0.45) for _ in range(20)]
    outcomes = plain_loop.outcomes_of(0, 0, 60, [0.7, 0.3], np.zeros(20))
    _, after, _ = plain_loop.play(agents, outcomes, plain_loop.coin())
    np.testing.assert_allclose(ds.credences_by_round[0], after.astype(float), atol=1e-5)
