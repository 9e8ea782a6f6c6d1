"""Unequal voices, rates of evidence and drift, against the plain loop and against theorems."""

import math

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import plain_loop
import pytest
from jobs import as_on, batch_of, job_of

import geopool
from geopool import InputError
from geopool.models.community.engine import schedule, tiers
from geopool.models.community.model import MODEL
from geopool.models.community.program import make_program

AGENTS, ROUNDS = 20, 32
MEASURES = ["gap", "brier_scaled", "speed", "wrong_consensus"]
FLIPS = (np.random.default_rng(0).random((ROUNDS, AGENTS)) < 0.3).astype(int)
USUAL = {"agents": AGENTS, "rounds": ROUNDS, "bias": 0.3, "update": "expl", "c": 0.1, "scale": 1}
USUAL |= {"pool": "geometric", "alpha": 1, "epsilon": 2, "self_weight": 1, "flips_per_round": 1}
USUAL |= {"prior_a": 1, "prior_b": 1, "misread": 0, "drift": 0, "threshold": 0.6}
KINDS = {"kinds": ["most", "odd"], "odd_share": 0.2}
LIARS = KINDS | {"odd_announces": "prior", "odd_prior_a": 5, "odd_prior_b": 2}


def weighted_graph(edges, directed):
    graph, rng = nx.gnm_random_graph(AGENTS, edges, 1, directed), np.random.default_rng(1)
    nx.set_edge_attributes(graph, {edge: rng.integers(6) / 2 for edge in graph.edges}, "weight")
    return graph


def by_plain_loop(keys, run):
    """Every measure of one run of one cell."""
    keys, chances = USUAL | keys, plain_loop.coin()
    honest = keys["agents"] - round(keys.get("odd_share", 0) * keys["agents"])
    kind = np.where(np.arange(keys["agents"]) < honest, "most", "odd")

    def each(name, unset=None):
        return np.array([keys.get(f"{x}_{name}", keys.get(name, unset)) for x in kind])

    priors = chances[:, 1] ** (each("prior_a")[:, None] - 1)
    priors = priors * chances[:, 0] ** (each("prior_b")[:, None] - 1)
    priors = keys.get("prior", priors / priors.sum(axis=1, keepdims=True))
    own = {name: each(name) for name in ("update", "c", "scale", "self_weight")}
    own |= {"trust": each("trust", 1), "announces": each("announces", "credence")}
    own |= {"epsilon": each("epsilon") * each("listens", True)}
    agents = [
        plain_loop.Agent(p, **{n: x[i] for n, x in own.items()}) for i, p in enumerate(priors)
    ]

    rates, rounds = each("flips_per_round"), keys["rounds"]
    truth = plain_loop.truths_of(0, run, rounds, 3, keys["drift"], priors.mean(axis=0))
    if "flips" in keys:
        outcomes = keys["flips"][:, None]
    else:
        most = math.ceil(rates.max())
        outcomes = plain_loop.outcomes_of(0, run, rounds, chances[truth], each("misread"), most)
    outcomes = plain_loop.at_rates(outcomes, rates)
    hears = nx.to_numpy_array(keys["network"]) if "network" in keys else None
    played = plain_loop.play(agents, outcomes, chances, keys["pool"], keys["alpha"], hears=hears)
    ideal = plain_loop.tracking(outcomes, chances, priors, keys["drift"])
    found = plain_loop.measures(*played, truth, ideal, keys["threshold"])
    return found | {"brier_scaled": plain_loop.brier(ideal[:, None], truth).sum()}


def assert_matches(ds, keys, axes, error=1e-7):
    """Each cell of a sweep against the plain loop, in its last run."""
    run = ds.sizes["run"] - 1
    for place in np.ndindex(*map(len, axes.values())):
        cell = {name: axes[name][at] for name, at in zip(axes, place, strict=True)}
        found = ds.sel(**cell, run=run)
        for name, value in by_plain_loop(keys | cell, run).items():
            if name in found:
                assert found[name] == pytest.approx(float(value), error, 1e-9), (name, cell)


RECORDED = {"flips": FLIPS, "bias": 0.3}
DRAWN = {"agents": AGENTS, "rounds": ROUNDS, "runs": 2}
CASES = {
    "weights": (
        RECORDED | KINDS | {"pool": "harmonic", "update": "scaled_local"},
        {"self_weight": [0, 0.4, 3], "odd_trust": [0, 0.3, 5]},
    ),
    "liars": (
        RECORDED | LIARS | {"pool": "linear", "odd_update": "none", "most_self_weight": 2},
        {"odd_trust": [0.5, 1], "odd_flips_per_round": [0, 1]},
    ),
    "deaf liars under upco": (
        RECORDED | LIARS | {"pool": "multiplicative", "alpha": 0.06, "odd_listens": False},
        {},
    ),
    "sparse graph": (
        RECORDED | LIARS | {"network": weighted_graph(25, True), "odd_trust": 0.5},
        {"self_weight": [0, 1.5]},
    ),
    "rates and drift": (
        DRAWN | KINDS | {"flips_per_round": 2, "odd_prior_a": 3},
        {"odd_flips_per_round": [0, 0.3, 4], "drift": [0, 0.15]},
    ),
}


@pytest.mark.parametrize(
    "case", [pytest.param(x, marks=[pytest.mark.thorough] * ("upco" in x)) for x in CASES]
)
def test_each_voice_matches_the_plain_loop(case, grouping, request):
    if case != "liars":
        request.getfixturevalue("unchecked")
    keys, axes = CASES[case]
    axes, platform = axes | {"epsilon": [0.31, 2]}, "gpu" if case == "sparse graph" else "cpu"
    measures = {"measures": MEASURES, "threshold": 0.6} if "drift" in axes else {}
    ds = as_on(platform, **keys, **axes, **measures, precision="float64")
    assert_matches(ds, keys, axes)


@pytest.mark.thorough
def test_those_who_hear_everyone_still_weigh_them(unchecked):
    """No distance is measured, and the listeners go a slice at a time."""
    keys, axes = DRAWN | LIARS | {"agents": 600, "rounds": 3, "epsilon": 2}, {"odd_trust": [0.2]}
    assert_matches(geopool.sweep(**keys, **axes), keys, axes, 1e-4)


def test_the_honest_stay_in_few_groups_and_wide_runs_are_copied(monkeypatch, grouping, unchecked):
    keys = DRAWN | LIARS | {"odd_update": "none", "odd_listens": False, "odd_prior_a": 2}
    keys |= {"update": "bayes", "pool": "linear", "odd_trust": 0.5, "agents": 30}
    monkeypatch.setattr(tiers, "CAPACITIES", {12: 1})
    monkeypatch.setattr(schedule, "play_agents", None)
    axes, played, drive = {"epsilon": [1.4, 1.5, 1.6, 1.8, 1.9, 2]}, [], schedule.play

    def counting(*arguments):
        played.append(arguments[-1].sum())
        return drive(*arguments)

    monkeypatch.setattr(schedule, "play", counting)
    ds = geopool.sweep(**keys, **axes)
    assert sum(played) < ds.brier.size
    assert_matches(ds, keys, axes, 1e-4)


@pytest.mark.parametrize("edges", [12, 120])
def test_credences_reach_degroots_limit(edges, unchecked):
    graph, rng = weighted_graph(edges, True), np.random.default_rng(2)
    nx.add_cycle(graph, range(AGENTS), weight=0.7)
    priors = rng.dirichlet(np.ones(11), AGENTS)
    keys = {"update": "none", "pool": "linear", "epsilon": 2, "rounds": 2000, "runs": 1}
    ds = geopool.sweep(
        **keys, network=graph, prior=priors, self_weight=[0.5, 2], measures="credences"
    )
    for weight in ds.self_weight.values:
        listens = nx.to_numpy_array(graph) + weight * np.eye(AGENTS)
        values, vectors = np.linalg.eig((listens / listens.sum(axis=1, keepdims=True)).T)
        influence = vectors[:, values.real.argmax()].real
        limit = np.tile(influence @ priors / influence.sum(), (AGENTS, 1))
        np.testing.assert_allclose(ds.credences.sel(self_weight=weight)[0], limit, atol=1e-4)


@pytest.mark.thorough
def test_one_who_neither_learns_nor_listens_never_moves(unchecked):
    priors = np.random.default_rng(3).dirichlet(np.ones(11), 5)
    keys = KINDS | {"agents": 5, "odd_update": "none", "odd_listens": False, "rounds": 5000}
    ds = geopool.sweep(**keys, prior=priors, runs=1, measures="credences")
    np.testing.assert_allclose(ds.credences[0, -1], priors[-1], rtol=1e-6)


@pytest.mark.thorough
def test_under_drift_the_gap_is_what_a_community_loses_to_the_ideal(unchecked):
    """That holds only if the ideal is the true posterior."""
    keys = {"agents": 3, "rounds": 40, "bias": "prior", "prior_b": 3, "drift": 0.1, "runs": 4000}
    ds = geopool.sweep(**keys, measures=["gap", "brier_scaled", "true_hypothesis"], record_every=1)
    excess = ds.brier - ds.brier_scaled - ds.gap
    assert abs(excess.mean()) < 4 * excess.std() / np.sqrt(4000) < 0.1 * ds.gap.mean()
    prior, truths = plain_loop.coin()[:, 0] ** 2 / 3.85, ds.true_hypothesis_by_round.values
    assert np.diff(truths).astype(bool).mean() == pytest.approx(0.1 * (1 - prior @ prior), rel=0.04)
    np.testing.assert_allclose(np.bincount(truths[:, -1].astype(int)) / 4000, prior[:-1], atol=0.03)


@pytest.mark.thorough
def test_cells_with_draws_of_their_own_drift_on_their_own():
    keys = KINDS | {"agents": 5, "rounds": 12, "drift": [0.2, 0.3], "odd_flips_per_round": 0.5}
    job = job_of(**keys, runs=3)
    batch = batch_of(job)._replace(starts=np.uint32([0, 70]))
    with jax.enable_x64(True):
        found = MODEL.build(job).results(batch)["brier"]
    cells = [(keys | {"drift": x, "epsilon": 0.5}, run) for x, run in [(0.2, 2), (0.3, 72)]]
    expected = [by_plain_loop(*cell)["brier"] for cell in cells]
    np.testing.assert_allclose(found[:, 2], np.array(expected, float), rtol=1e-8)


@pytest.mark.parametrize("name", ["self_weight", "odd_trust"])
def test_slopes_along_weights_are_the_derivative(name):
    keys = LIARS | {"agents": 5, "rounds": 10, "epsilon": 2, name: [1 - 1e-6, 1, 1 + 1e-6, 0]}
    job = job_of(**keys, tuned=(name,), objective="brier")
    with jax.enable_x64(True):
        (below, _, above, _), slope = MODEL.build(job).slopes(batch_of(job), name)
    np.testing.assert_allclose(slope[1], (above - below) / 2e-6, rtol=1e-4)
    assert np.isfinite(slope).all()


@pytest.mark.usefixtures("unchecked")
def test_an_update_may_read_the_round():
    def from_the_third(log_p, log_likelihood, round):  # noqa: A002
        return log_p + jnp.where(round >= 3, log_likelihood, 0)

    keys = {"bias": 0.3, "epsilon": 0, "measures": "credences"}
    ds = geopool.sweep(flips=[[1], [1], [0], [0]], update=from_the_third, **keys)
    np.testing.assert_allclose(ds.credences[0, 0], plain_loop.coin()[:, 0] ** 2 / 3.85, rtol=1e-5)


def test_equal_voices_are_compiled_as_such():
    assert not make_program(
        job_of(**KINDS, odd_trust=1, odd_announces="credence")
    ).structure.unequal
    assert make_program(job_of(self_weight=[1, 2])).structure.unequal


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"self_weight": -1}, "self_weight must be a number at least 0"),
        (KINDS | {"odd_trust": [1, -1]}, "odd_trust must be a number at least 0"),
        (KINDS | {"liars_trust": 0}, "kind called liars, and there is none"),
        (KINDS | {"odd_announces": "lies"}, "odd_announces.*credence, prior"),
        (KINDS | {"odd_trust": 1e-6, "network": [[0, 1, 1e-6]]}, "1e-12.*set precision=float64"),
        (KINDS | {"odd_listens": False, "odd_self_weight": 2}, "odd_self_weight has no effect"),
        (KINDS | {"odd_listens": False, "most_listens": False, "odd_trust": 2}, "no kind listens"),
        (RECORDED | {"drift": 0.1}, "flips cannot follow a truth that drifts"),
        (RECORDED | KINDS | {"odd_flips_per_round": 2}, "one flip per round"),
        ({"update": lambda log_p, self_weight=2: log_p}, "cannot read self_weight"),
    ],
)
def test_what_cannot_be_used_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        geopool.sweep(**keys)
