"""The bandit model, against a plain loop of its statement and against published shares."""

import jax
import networkx as nx
import numpy as np
import pytest
import xarray as xr
from jobs import as_on, job_of
from made_up import result
from scipy.stats import binom

import geopool
from geopool import InputError, runtime
from geopool.keys import coordinate
from geopool.models import networks
from geopool.models.bandit import binomial
from geopool.models.stopping import lanes
from geopool.platforms import Rows
from geopool.sweeps.config import resolve
from geopool.sweeps.plan import Plan

ENDINGS = ("true_consensus", "false_consensus", "polarized", "unfinished")
STRONG = {"model": "bandit", "trials": 50, "advantage": 0.2}


class Chance:
    """One run's random numbers, which the plain loops share with the model."""

    def __init__(self, run):
        with jax.enable_x64(True):
            high, low = runtime.hashed(runtime.seed_words(0), run, lanes.STREAM).tolist()
        self.key = high << 32 | low

    def words(self, round_, count):
        found = []
        for pair in range(count):
            z = (self.key + ((round_ << 32) + pair + 1) * 0x9E3779B97F4A7C15) % 2**64
            z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
            z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
            found += reversed(divmod(z ^ z >> 31, 2**32))
        return found[:count]

    def uniform(self, count):
        return [(word + 0.5) / 2**32 for word in self.words(0, count)]

    def successes(self, round_, trials, chances):
        (place, mask, least), table = binomial.tables(
            np.full(len(chances), trials), np.array(chances), 1024
        )
        words = np.array(self.words(round_, len(chances)))
        entries = table[place + (words & mask)]
        return (least + (np.where(words | mask < entries, words, entries) & mask)).tolist()


def two_hypotheses(run, hears, trials, advantage, rounds, mistrust=0, order="in_turn"):
    """The ending and the rounds played, with credences as plain probabilities."""
    chance, agents = Chance(run), len(hears)
    x, ratio = chance.uniform(agents), (0.5 + advantage) / (0.5 - advantage)
    for played in range(rounds + 1):
        sure, idle = [p for p in x if p > 0.99], [p for p in x if p <= 0.5]
        if agents in (len(sure), len(idle)):
            return "true_consensus" if sure else "false_consensus", played
        if len(sure) + len(idle) == agents and mistrust * (min(sure) - max(idle)) >= 1:
            return "polarized", played
        k, before = chance.successes(played + 1, trials, [0.5 + advantage] * agents), list(x)
        for i in range(agents):
            for j in (j for j in sorted(hears[i]) if before[j] > 0.5):
                odds = x[i] * ratio ** (2 * k[j] - trials)
                theirs = before[j] if order == "together" else x[j]
                w = 0 if i == j else min(1, mistrust * abs(x[i] - theirs))
                x[i] = (1 - w) * odds / (odds + 1 - x[i]) + w * x[i]
    return "unfinished", rounds


def beta_beliefs(run, hears, trials, advantage, rounds):
    chance, agents = Chance(run), len(hears)
    counts = 4 * np.reshape(chance.uniform(4 * agents), (agents, 2, 2))
    for played in range(rounds + 1):
        arms = (counts[..., 0] / counts.sum(axis=2)).argmax(axis=1)
        k = chance.successes(played + 1, trials, 0.5 - advantage * arms)
        for i in range(agents):
            for j in hears[i]:
                counts[i, arms[j]] += k[j], trials - k[j]
    return {0: "true_consensus", agents: "false_consensus"}.get(arms.sum(), "unfinished"), rounds


def neighbourhoods(graph):
    return [{agent, *graph[agent]} for agent in range(len(graph))]


def endings(ds):
    assert (sum(ds[name] for name in ENDINGS) == 1).all()
    names = np.array(ENDINGS)[np.argmax([ds[name] for name in ENDINGS], axis=0)]
    return list(zip(names.tolist(), ds.rounds_taken.values.tolist(), strict=True))


def test_the_stream_is_splitmix64():
    # The first outputs of Vigna's splitmix64.c from the seed 1234567.
    with jax.enable_x64(True):
        low, high = np.reshape(runtime.stream(np.array([1234567], "u8"), 0, 4), (2, 2)).T.tolist()
    found = [a << 32 | b for a, b in zip(high, low, strict=True)]
    assert found == [6457827717110365317, 3203168211198807973]


def test_every_outcome_has_its_share_of_the_words():
    trials = np.array([1, 2, 50, 50, 255, 1000, 1000, 1000, 10**6])
    chances = np.array([0.5, 0.9999, 0.7, 0.0001, 0.5, 0.501, 0.9999, 0.501, 0.3])
    binomials, table = binomial.tables(trials, chances, 20_000)
    for n, p, place, mask, least in zip(trials, chances, *binomials, strict=True):
        kept, alias = np.divmod(table[place : place + mask + 1].astype(int), mask + 1)
        words = kept + np.bincount(alias, 2**32 // (int(mask) + 1) - kept, mask + 1)
        exact = binom.pmf(least + np.arange(mask + 1), n, p)
        np.testing.assert_allclose(words / 2**32, exact, rtol=0, atol=2**-32)


@pytest.mark.parametrize(
    ("graph", "keys"),
    [
        (nx.wheel_graph(30), {"network": "wheel"}),
        (nx.complete_graph(4), {"mistrust": 1.6}),
        (nx.wheel_graph(30), {"network": "wheel", "mistrust": 1.2, "order": "together"}),
        (nx.cycle_graph(5), {"network": "cycle", "beliefs": "beta"}),
    ],
)
def test_each_run_is_that_of_a_plain_loop(graph, keys, unchecked):
    usual = {"trials": 20, "advantage": 0.1 if len(graph) > 5 else 0.04, "rounds": 12}
    ds = geopool.sweep(
        model="bandit", agents=len(graph), runs=24, precision="float64", **usual, **keys
    )
    loop = beta_beliefs if "beliefs" in keys else two_hypotheses
    own = {name: keys[name] for name in ("mistrust", "order") if name in keys}
    expected = [loop(run, neighbourhoods(graph), **usual, **own) for run in range(24)]
    assert endings(ds) == expected
    assert len(set(expected)) > 1


@pytest.mark.thorough
def test_each_run_has_its_own_random_graph(unchecked):
    shape, usual = {"network": "random", "agents": 40, "degree": 3}, {"rounds": 9, "mistrust": 1.1}
    ds = geopool.sweep(**STRONG, **shape, **usual, runs=12, precision="float64")
    graphs = networks.Graphs(job_of("bandit", **shape))
    for run, found in enumerate(endings(ds)):
        pairs = graphs._fresh(0.1, run)
        hears = [{agent, *pairs[1, pairs[0] == agent]} for agent in range(40)]
        assert found == two_hypotheses(run, hears, 50, 0.2, **usual)


@pytest.fixture(scope="module")
def zollman():
    return geopool.sweep(model="bandit", network="cycle", advantage=[0.004, 0.01], runs=4000)


def is_near(ds, name, share, sem):
    return abs(ds[f"{name}_mean"] - share) < 4 * np.hypot(ds[f"{name}_sem"].values, sem) + 0.001


def test_weisbergs_shares(zollman, unchecked):
    # Model-read from the plots in jweisber/sep-sen.
    assert is_near(zollman, "true_consensus", [0.9826, 0.994], [0.0006, 0.0003]).all()
    assert '"passed": true' in zollman.self_check
    ds = geopool.sweep(**STRONG, mistrust=[1.1, 2], order="together", runs=20_000)
    assert is_near(ds.sel(mistrust=2), "polarized", 0.733, 0.003)


def test_a_run_depends_on_its_seed_and_number_alone(zollman, unchecked):
    keys = {"model": "bandit", "network": "cycle", "advantage": 0.004, "runs": 30}
    alone = as_on("gpu", **keys, trials=[1000, 5000]).sel(trials=1000)
    assert endings(alone) == endings(zollman.sel(advantage=0.004, run=slice(29)))


def test_a_run_at_the_limit_is_unfinished_and_no_consensus(zollman, unchecked):
    cut = geopool.sweep(
        model="bandit", network="cycle", advantage=[0.004, 0.01], runs=4000, rounds=9
    )
    late = zollman.rounds_taken > 9
    assert 0 < late.mean() < 1
    np.testing.assert_array_equal(cut.unfinished, late)
    np.testing.assert_array_equal(cut.true_consensus, zollman.true_consensus.where(~late, 0))
    np.testing.assert_array_equal(cut.rounds_taken, zollman.rounds_taken.clip(max=9))


def test_the_self_check_finds_lanes_that_are_mixed_up(monkeypatch):
    monkeypatch.setattr(lanes, "Rows", lambda places, x: Rows(places[::-1], x))
    with pytest.raises(geopool.GeopoolError, match="the self-check failed"):
        geopool.sweep(model="bandit", agents=3, rounds=20, runs=16)


def test_a_replay_has_each_agents_path_to_the_end(zollman):
    stored = zollman.sel(advantage=0.004, run=7)
    summaries = zollman.drop_vars([*ENDINGS, "rounds_taken"]).drop_dims("run")
    rebuilt = geopool.replay(zollman, advantage=0.004, run=7)
    xr.testing.assert_equal(geopool.replay(summaries, advantage=0.004, run=7), rebuilt)
    paths = rebuilt.credences_by_round
    assert paths.shape == (stored.rounds_taken + 1, 10)
    np.testing.assert_allclose(paths[0], Chance(7).uniform(10), atol=1e-6)
    assert (paths[-1] > 0.99).all() and not (paths[-2] > 0.99).all()
    panel = geopool.plot(rebuilt).axes[0]
    assert len(panel.collections[0].get_segments()) == 10
    assert f"true consensus after round {int(stored.rounds_taken)}" in panel.get_title()


@pytest.mark.parametrize(("name", "hue"), [("zollman", "network"), ("polarization", "order")])
def test_the_shipped_experiments_are_drawn_as_lines(name, hue):
    plan = Plan(resolve({"experiment": name}), "cpu")
    coords = {dim: coordinate(axis) for dim, axis in plan.config.axes.items()}
    shares = np.random.default_rng(0).random((*map(len, coords.values()), 3))
    ds = result(coords, **dict.fromkeys(plan.manifest().outputs, shares))
    figure = geopool.plot(ds.assign_attrs(experiment=name, model="bandit"))
    assert figure.legends[0].get_title().get_text() == hue


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"order": "together"}, "order has no effect without mistrust"),
        ({"beliefs": "beta", "mistrust": 2}, "mistrust has no effect with beliefs=beta"),
        ({"max_prior": 10}, "max_prior has no effect with beliefs=two"),
        ({"degree": 2}, "degree has no effect with network=complete"),
        ({"record_until": 5}, "record_until has no effect without record_every"),
        ({"advantage": 0}, "advantage must be a number at least 1e-09"),
        ({"threshold": 1}, "threshold must be below 1"),
        ({"network": [[0, 1, 0.5], [1, 2, 2]]}, "has weights.*edge_weights=false"),
        ({"agents": 10_000, "trials": 10**6}, "10,000,000,000 trials in a round"),
        ({"agents": 20_000, "mistrust": 1}, "400,000,000 reports in a round"),
    ],
)
def test_what_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        geopool.sweep(model="bandit", **keys)
