"""What is drawn for each run: truths, kinds, priors and graphs."""

import jax
import networkx as nx
import numpy as np
import plain_loop
import pytest
from jobs import batch_of, job_of
from scipy import stats

import geopool
from geopool.models import networks
from geopool.models.community.histories import Sampler
from geopool.models.community.model import MODEL


def draw(runs, seed=0, first=0, **given):
    """The histories of one cell."""
    job = job_of(runs=runs, seed=seed, **given)
    return Sampler(job).draw(batch_of(job, first))


def hears(network, run, agents):
    """By listener and source."""
    if not isinstance(network, tuple):
        return network[..., run].T
    matrix = np.zeros((agents, agents), network.circles[0].weights.dtype)
    for circle in network.circles:
        listeners = np.broadcast_to(circle.listeners[:, run], circle.contacts.shape[:2])
        weights = circle.weights[..., run]
        matrix[listeners[weights > 0], circle.contacts[..., run][weights > 0]] = weights[
            weights > 0
        ]
    return matrix


@pytest.mark.parametrize(
    ("agents", "degree", "rewire"),
    [(5, 2, 0.7), (6, 4, 1), (30, 4, 0.2), (6, 2, None), (31, 3, None)],
)
def test_random_graphs_have_the_distributions_of_networkx(agents, degree, rewire):
    rng, ours, theirs = np.random.default_rng(0), [], []
    for seed in range(1500):
        if rewire is None:
            edges = networks.erdos_renyi(rng, agents, degree)
            graph = nx.gnp_random_graph(agents, degree / (agents - 1), seed)
        else:
            edges = networks.watts_strogatz(rng, agents, degree, rewire)
            graph = nx.watts_strogatz_graph(agents, degree, rewire, seed)
        for sample, (a, b) in [
            (ours, edges),
            (theirs, np.array(graph.edges, int).reshape(-1, 2).T),
        ]:
            joined = np.zeros((agents, agents))
            np.add.at(joined, (np.r_[a, b], np.r_[b, a]), 1)
            assert joined.max() <= 1
            sizes, triangles = joined.sum(axis=0), np.trace(joined @ joined @ joined)
            sample.append(
                [sizes.sum(), sizes.var(), sizes.max(), triangles, *joined[[0, -1]].ravel()]
            )
    error = np.hypot(stats.sem(ours), stats.sem(theirs))
    assert (abs(np.mean(ours, axis=0) - np.mean(theirs, axis=0)) <= 4.5 * error).all()


@pytest.mark.parametrize("network", ["star", "cycle", "wheel", "ring", "small_world", "random"])
@pytest.mark.parametrize("agents", [9, 200])
def test_without_redraw_named_networks_are_those_of_networkx(network, agents):
    graph = {
        "star": nx.star_graph(agents - 1),
        "cycle": nx.cycle_graph(agents),
        "wheel": nx.wheel_graph(agents),
        "ring": nx.circulant_graph(agents, [1, 2]),
        "small_world": nx.watts_strogatz_graph(agents, 4, 0.1, 3),
        "random": nx.fast_gnp_random_graph(agents, 4 / (agents - 1), 3),
    }[network]
    drawn = draw(2, seed=3, network=network, agents=agents, redraw=False).network
    expected = nx.to_numpy_array(graph, range(agents)) + np.eye(agents)
    np.testing.assert_array_equal(hears(drawn, 0, agents), expected > 0)


@pytest.mark.parametrize("agents", [1, 2, 3, 4])
def test_tiny_cycles_and_wheels_are_complete(agents):
    for network in ["wheel", "cycle"][: 1 + (agents < 4)]:
        assert draw(1, network=network, agents=agents).network.all()


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("agents", [9, 200])
def test_a_drawn_network_has_the_weights_of_its_edges(agents, directed):
    graph, rng = nx.gnm_random_graph(agents, 3 * agents, 0, directed), np.random.default_rng(0)
    nx.set_edge_attributes(graph, {edge: rng.integers(4) / 2 for edge in graph.edges}, "weight")
    for used, weight in [(True, "weight"), (False, None)]:
        drawn = hears(draw(1, network=graph, edge_weights=used).network, 0, agents)
        assert drawn.dtype == (float if used else bool)
        np.testing.assert_array_equal(
            drawn, nx.to_numpy_array(graph, weight=weight) + np.eye(agents)
        )


@pytest.mark.parametrize(
    ("network", "agents"),
    [("random", 12), pytest.param("small_world", 90, marks=pytest.mark.thorough)],
)
def test_each_run_is_played_on_its_own_draws(network, agents, unchecked):
    """Cells that differ in every drawn number, in one batch, against the plain loop."""
    keys = {"agents": agents, "network": network, "kinds": ["a", "b"], "b_update": "bayes"}
    axes = {"bias": [0.2, 0.7], "b_share": [0.13, 0.5], "b_misread": [0, 0.3]}
    axes |= {"rewire": [0.1, 0.9], "a_prior_a": [1, 3]} if network == "small_world" else {}
    keys |= {} if network == "small_world" else {"prior": "random"}
    ds = geopool.sweep(
        **keys, **axes, rounds=12, epsilon=0.9, runs=3, measures="gap", precision="float64"
    )
    for run, pick in [(0, 0), (2, 1), (1, 1)]:
        cell = {name: values[pick] for name, values in axes.items()}
        drawn = draw(run + 1, first=run, **keys, **cell)
        kind, priors = drawn.kind[:, 0], np.exp(drawn.log_prior[:, drawn.prior[:, 0], 0].T)
        chances, truth = [1 - cell["bias"], cell["bias"]], round(10 * cell["bias"])
        outcomes = plain_loop.outcomes_of(0, run, 12, chances, kind * cell["b_misread"])
        people = [
            plain_loop.Agent(p, c=0.1 * (1 - x), epsilon=0.9)
            for p, x in zip(priors, kind, strict=True)
        ]
        played = plain_loop.play(
            people, outcomes, plain_loop.coin(), hears=hears(drawn.network, 0, agents)
        )
        ideal = plain_loop.posterior(outcomes, plain_loop.coin(), priors)
        expected, found = plain_loop.measures(*played, truth, ideal), ds.sel(**cell, run=run)
        for name in ("brier", "gap"):
            assert found[name] == pytest.approx(float(expected[name]), rel=1e-8)
        np.testing.assert_array_equal(found.agents_by_kind, np.bincount(kind))


@pytest.mark.parametrize(
    ("degree", "rewire"),
    [(1, None), (9, None), (4, 1), (4, networks.FEW_REWIRED), (10, networks.FEW_REWIRED)],
)
def test_sparse_graphs_fit_their_places_without_being_drawn_again(degree, rewire):
    network = "random" if rewire is None else "small_world"
    job = job_of(network=network, agents=300, degree=degree, rewire=rewire)
    widths = networks.Graphs(job).widths
    rng = np.random.default_rng(0)
    for _ in range(500):
        if network == "random":
            edges = networks.erdos_renyi(rng, 300, degree)
        else:
            edges = networks.watts_strogatz(rng, 300, degree, rewire)
        assert (np.sort(1 + np.bincount(edges.ravel(), minlength=300)) <= widths).all()
    assert widths.sum() < 3 * 300 * (degree + 1)


def test_a_run_does_not_depend_on_the_other_points_of_its_batch():
    rng = np.random.default_rng(0)
    numbers = {name: rng.uniform(0.1, 0.9, 6) for name in ("bias", "misread", "rewire", "a_share")}
    keys = {"agents": 8, "rounds": 10, "network": "small_world", "kinds": ["a", "b"]}
    job = job_of(**keys, **numbers, prior_a=rng.uniform(1, 3, 6), off_grid=True)
    kernel, batch, picked = MODEL.build(job), batch_of(job), [5, 5, 0, 3, 0, 5]
    other = batch._replace(numbers={name: x[picked] for name, x in batch.numbers.items()})
    with jax.enable_x64(True):
        whole, part = (kernel.compute(x)["brier"] for x in (batch, other))
    np.testing.assert_array_equal(whole[picked], part)


@pytest.mark.usefixtures("unchecked")
@pytest.mark.thorough
def test_the_error_bar_covers_the_draw_of_the_graph():
    keys = {"network": "random", "degree": 2, "agents": 10, "epsilon": 2, "rounds": 25, "runs": 200}
    results = [geopool.sweep(**keys, seed=seed) for seed in range(12)]
    spread = np.std([ds.brier_mean for ds in results], ddof=1)
    assert 0.5 < spread / np.mean([ds.brier_sem for ds in results]) < 1.6


def test_random_priors_are_uniform_over_all_priors_and_new_in_each_run():
    p = np.exp(draw(400, prior="random", agents=5, hypotheses=6, bias=0.2).log_prior)
    assert len(np.unique(p)) == p.size
    assert stats.kstest(p[2].ravel(), stats.beta(1, 5).cdf).pvalue > 0.01


def test_shares_hold_on_average_and_no_kind_keeps_the_hub():
    keys = {"agents": 10, "kinds": ["a", "b", "c"], "a_share": 0.05, "b_share": 0.15}
    kind = draw(4000, **keys).kind
    assert (np.diff(kind, axis=0) >= 0).all()
    np.testing.assert_allclose(np.bincount(kind.ravel()) / kind.size, [0.05, 0.15, 0.8], atol=0.003)
    hub = draw(4000, **keys, network="star").kind[0]
    np.testing.assert_allclose(np.bincount(hub) / len(hub), [0.05, 0.15, 0.8], atol=0.025)
    kept = draw(2, **keys, network="star", redraw=False).kind
    np.testing.assert_array_equal(kept.T, [[0, 1] + [2] * 8] * 2)


@pytest.mark.usefixtures("unchecked")
@pytest.mark.thorough
def test_an_empty_kind_has_no_score():
    keys = {"agents": 10, "rounds": 5, "kinds": ["liars", "rest"], "liars_share": 0.05, "runs": 20}
    liars = geopool.sweep(**keys, measures="wrong_consensus").sel(kind="liars")
    assert set(liars.agents_by_kind.values) == {0, 1}
    for name in ("brier_by_kind", "wrong_consensus_by_kind"):
        np.testing.assert_array_equal(liars[name].isnull(), liars.agents_by_kind == 0)


def test_even_truths_are_unbiased_for_any_number_of_runs():
    truths = np.array([draw(15, seed, bias="even").truth for seed in range(400)])
    assert (truths[:, :11] == np.arange(11)).all()
    assert all(len(set(last)) == 4 for last in truths[:, 11:])
    assert stats.chisquare(np.bincount(truths[:, 11:].ravel())).pvalue > 0.01
    np.testing.assert_array_equal(draw(22, bias="even").truth, np.arange(22) % 11)


@pytest.mark.usefixtures("unchecked")
def test_a_prior_that_rules_out_the_truth_is_recorded():
    ds = geopool.sweep(agents=2, rounds=2, bias="even", prior_a=[1, 2], runs=11)
    np.testing.assert_array_equal(ds.truth_ruled_out, [[0] * 11, [1] + [0] * 10])


@pytest.mark.parametrize(
    "keys",
    [{"hypotheses": 10_001, "prior": "random"}, {"network": "ring", "degree": 99_998}],
)
def test_a_community_too_large_to_hold_is_refused(keys):
    with pytest.raises(geopool.InputError, match="but the limit"):
        geopool.sweep(agents=100_000, **keys)
