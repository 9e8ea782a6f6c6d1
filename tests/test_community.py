"""Laws of the community, the published values, and what a result may depend on."""

import json

import numpy as np
import plain_loop
import pytest
import xarray as xr

import geopool
from geopool.models.community import check
from geopool.models.community.engine import schedule, stretch, tiers

PANEL = {"agents": 50, "c": "0..1:0.1", "epsilon": "0..2:0.1", "runs": 50}

# From the data of Pettigrew and Weisberg (jweisber/geo-users-guide, MIT licence), less the score
# of the prior: (c, epsilon) to the mean and standard deviation of 50 runs at bias 0.3.
PUBLISHED = {
    (0.0, 0.0): (105.14294, 13.40708),
    (0.0, 0.5): (33.66659, 4.36726),
    (0.0, 2.0): (28.88674, 0.95536),
    (0.3, 0.0): (138.92377, 20.51713),
    (0.3, 0.5): (142.12127, 20.87794),
    (0.3, 2.0): (20.73888, 5.81851),
    (1.0, 0.5): (151.71831, 20.84648),
    (1.0, 2.0): (14.67425, 5.56724),
}


@pytest.fixture(scope="module")
def panels():
    """Two panels of Figure 5, in the shapes that the figure itself compiles."""
    return geopool.sweep(**PANEL, bias=[0, 0.3])


def test_published_cells(panels):
    for (c, epsilon), (mean, sd) in PUBLISHED.items():
        cell = panels.sel(bias=0.3, c=c, epsilon=epsilon)
        assert abs(cell.brier_mean - mean) < 4 * np.hypot(cell.brier_sem, sd / np.sqrt(50))
    for c, mean in [(0, 4.89157), (0.5, 0.25002), (1, 0.09624)]:
        np.testing.assert_allclose(panels.brier.sel(bias=0, c=c), mean, rtol=1e-4)
    assert json.loads(panels.self_check)[0]["passed"]


@pytest.mark.parametrize(
    ("c", "epsilon"),
    [
        pytest.param(0.0, 0.1, marks=pytest.mark.thorough),
        pytest.param(0.2, 0.3, marks=pytest.mark.thorough),
        (0.9, 1.7),
    ],
)
def test_a_full_panel_matches_the_plain_loop(panels, c, epsilon):
    outcomes = plain_loop.outcomes_of(0, 7, 500, [0.7, 0.3], np.zeros(50))
    agents = [plain_loop.Agent(np.full(11, 1 / 11), c=c, epsilon=epsilon) for _ in range(50)]
    _, after, _ = plain_loop.play(agents, outcomes, plain_loop.coin())
    found = panels.brier.sel(bias=0.3, c=c, epsilon=epsilon, run=7)
    assert found == pytest.approx(float(plain_loop.brier(after, 3).sum()), rel=1e-4)


def test_new_values_need_no_compilation_and_change_no_other_cell(panels, compilations):
    other = geopool.sweep(**PANEL | {"c": "1..0:-0.1", "epsilon": "0.5..2.5:0.1"}, bias=[0.3, 0])
    assert not compilations
    shared = {"c": panels.c.values, "epsilon": other.epsilon.values[:16]}
    np.testing.assert_array_equal(
        other.brier.sel(shared), panels.brier.sel(shared | {"bias": [0.3, 0]})
    )


@pytest.mark.usefixtures("unchecked")
def test_a_cell_alone_on_the_plain_path_has_the_same_value(panels):
    alone = geopool.sweep(agents=50, bias=0.3, c=0, epsilon=[0, 0.1, 2], runs=3)
    in_grid = panels.brier.sel(bias=0.3, c=0, epsilon=[0, 0.1, 2], run=[0, 1, 2])
    np.testing.assert_allclose(alone.brier, in_grid, rtol=1e-4)


@pytest.mark.usefixtures("unchecked")
@pytest.mark.thorough
def test_draws_depend_on_seed_run_agent_and_round_alone():
    def credences(**keys):
        keys = {"agents": 3, "rounds": 30, "runs": 2, "epsilon": 0, "record_every": 1} | keys
        return geopool.sweep(measures="credences", **keys).credences_by_round.values

    small = credences()
    np.testing.assert_allclose(
        credences(agents=5, rounds=40, runs=3)[:2, :30, :3], small, atol=1e-6
    )
    np.testing.assert_array_equal(credences(), small)
    assert not np.allclose(credences(seed=2**32), small)
    assert not np.allclose(small[0], small[1])


def test_flips_have_the_right_chance_and_are_independent():
    flips = np.array([plain_loop.draws(5, run, 400, 50)[0][:, 0] < 0.3 for run in range(4)])
    error = 4 / np.sqrt(flips.size)
    assert flips.mean() == pytest.approx(0.3, abs=error * 0.46)
    for axis in range(3):
        assert abs(np.corrcoef(flips.ravel(), np.roll(flips, 1, axis).ravel())[0, 1]) < error


@pytest.mark.parametrize("agents", [1, pytest.param(50, marks=pytest.mark.thorough), 2000])
def test_scaled_with_everyone_heard_is_bayes_on_all_flips(agents, grouping):
    ds = geopool.sweep(agents=agents, rounds=60, update="scaled", epsilon=2, runs=2, measures="gap")
    for run in range(2):
        outcomes = plain_loop.outcomes_of(0, run, 60, [0.7, 0.3], np.zeros(agents))
        ideal = plain_loop.posterior(outcomes, plain_loop.coin(), np.ones((1, 11)))
        expected = plain_loop.brier(ideal[:, None], 3).sum()
        assert ds.brier[run] == pytest.approx(expected, rel=1e-3, abs=1e-9)
    assert ds.gap.max() < 1e-7


@pytest.mark.usefixtures("unchecked")
@pytest.mark.thorough
def test_scaled_agents_are_their_own_nearest_scaling():
    """The shared scale is 3, whatever the first kind's is."""
    keys = {"agents": 6, "rounds": 30, "runs": 2, "update": "scaled", "epsilon": 2, "scale": 3}
    keys |= {"kinds": ["a", "b"], "a_scale": [3, 6], "b_scale": [3, 6]}
    ds = geopool.sweep(**keys, measures=["gap", "scaled_gap", "brier_scaled"])
    three, six = (ds.sel(a_scale=scale, b_scale=scale) for scale in (3, 6))
    assert three.scaled_gap.max() < 1e-8 < 1e-2 < three.gap.min()
    np.testing.assert_allclose(six.scaled_gap, three.gap, rtol=1e-4)
    np.testing.assert_allclose(three.brier_scaled, six.brier, rtol=1e-4)


@pytest.mark.thorough
def test_endless_upco_keeps_the_order_and_ratios_of_its_logarithms(unchecked):
    """On a ring they grow fivefold in each round, to 1e350, which extended precision can hold."""
    if np.finfo(np.longdouble).maxexp <= 1024:
        pytest.skip("this platform has no extended precision")
    keys = {"update": "bayes", "pool": "multiplicative", "epsilon": 2, "network": "ring"}
    found = geopool.sweep(**keys, runs=20).brier
    for run in range(20):
        outcomes = plain_loop.outcomes_of(0, run, 500, [0.7, 0.3], np.zeros(50))
        expected = plain_loop.brier(plain_loop.upco_on_a_ring(outcomes[:, 0]), 3).sum()
        assert found[run] == pytest.approx(float(expected), rel=1e-6)


@pytest.mark.parametrize(("update", "precision"), [("bayes", "float32"), ("expl_douven", None)])
@pytest.mark.thorough
def test_upco_remembers_its_second_choice(update, precision, grouping, unchecked):
    """After 700 tails, a head refutes a bias of 0. That leaves 0.1, by a margin of 1e900."""
    keys = {"pool": "multiplicative", "epsilon": 2, "measures": "credences", "bias": 0.1}
    keys |= {"update": update, "precision": precision} | ({} if update == "bayes" else {"c": 0})
    ds = geopool.sweep(flips=[[0] * 20] * 700 + [[1] * 20], **keys)
    assert ds.credences.sel(hypothesis=0.1).min() == 1
    assert ds.stuck == 0


@pytest.mark.usefixtures("unchecked")
def test_agents_who_contradict_each_other_keep_their_credences():
    keys = {"hypotheses": 2, "bias": 1, "update": "bayes", "epsilon": 2, "measures": "credences"}
    ds = geopool.sweep(flips=[[1, 0], [1, 1]], **keys)
    np.testing.assert_array_equal(ds.credences[0], [[0, 1], [1, 0]])
    assert ds.stuck == 2 + 2 + 1  # Two pools each, and the second agent's impossible head.


@pytest.mark.parametrize(
    ("update", "expected"),
    [
        # Computed with Douven's code (IgorDouven/Abduction-Theory-and-Evidence, MIT licence).
        ("expl_douven", [0.075574, 0.738589, 0.0980572]),
        ("good", [0.217634, 0.298806, 0.270265]),
        ("popper", [0.222914, 0.308546, 0.243548]),
    ],
)
@pytest.mark.usefixtures("unchecked")
def test_douvens_updates(update, expected):
    flips = [[int(side == "H")] for side in "HTTHTTTTHT"]
    ds = geopool.sweep(flips=flips, bias=0.3, update=update, c=0.25, measures="credences")
    np.testing.assert_allclose(ds.credences[0, 0, 2:5], expected, rtol=2e-5)


@pytest.mark.usefixtures("unchecked")
def test_a_bias_off_the_grid_is_scored_against_the_nearest_in_divergence():
    """0.04 is nearer to 0 than to 0.1, but infinitely far from it in divergence."""
    keys = {"agents": 3, "rounds": 30, "runs": 2, "epsilon": 0, "record_every": 1}
    ds = geopool.sweep(bias=0.04, off_grid=True, measures="credences", **keys)
    outcomes = plain_loop.outcomes_of(0, 1, 30, [0.96, 0.04], np.zeros(3))
    agents = [plain_loop.Agent(np.full(11, 1 / 11), c=0.1) for _ in range(3)]
    _, after, _ = plain_loop.play(agents, outcomes, plain_loop.coin())
    assert ds.brier[1] == pytest.approx(float(plain_loop.brier(after, 1).sum()), rel=1e-5)


@pytest.mark.usefixtures("unchecked")
def test_a_truth_drawn_from_the_prior_gives_the_expected_score():
    """After one flip, a Bayesian's expected Brier score is 1 - E[Σp²]."""
    prior = np.array([0.6, 0.3, 0.1])
    ds = geopool.sweep(
        agents=1, rounds=1, hypotheses=3, prior=prior, bias="prior", c=0, runs=20_000
    )
    joint = prior[:, None] * plain_loop.coin(3)
    assert abs(ds.brier_mean - (1 - (joint**2 / joint.sum(axis=0)).sum())) < 4 * ds.brier_sem


@pytest.mark.thorough
def test_the_self_check_catches_a_wrong_sum_in_one_tier(monkeypatch, grouping):
    """As jaxlib 0.10.2 once did: right in small batches, wrong in the tuned shapes."""
    pick = stretch.pick
    monkeypatch.setattr(stretch, "pick", lambda opinion, camp: 0.9 * pick(opinion, camp))
    with pytest.raises(geopool.GeopoolError, match="self-check failed"):
        geopool.sweep(agents=23, c=[0.2, 0.6], epsilon=[1, 1.5], runs=9)


def test_a_large_community_is_checked_on_some_of_its_agents(grouping):
    ds = geopool.sweep(agents=2000, rounds=60, update="scaled", epsilon=2, runs=2, measures="gap")
    (agreement,) = json.loads(ds.self_check)
    assert f"{check.AGENTS} agents" in agreement["method"]
    assert agreement["median_error"] < 1e-3


@pytest.mark.usefixtures("unchecked")
def test_runs_copied_from_a_wider_epsilon_are_those_that_would_be_played(monkeypatch):
    keys = {"agents": 4, "rounds": 60, "c": [0, 0.5], "epsilon": "0..2:0.2", "runs": 5}
    keys |= {"measures": "speed", "record_every": 20}
    played, drive = [], schedule.play

    def counting(*arguments):
        played.append(arguments[-1].sum())
        return drive(*arguments)

    monkeypatch.setattr(schedule, "play", counting)
    copied = geopool.sweep(**keys)
    assert sum(played) < 0.9 * copied.brier.size
    monkeypatch.setattr(tiers, "WORTH_COPYING", 100)
    xr.testing.assert_allclose(copied, geopool.sweep(**keys), rtol=1e-6)


@pytest.mark.parametrize("agents", [3, pytest.param(24, marks=pytest.mark.thorough)])
def test_agents_scores_make_up_those_of_their_kinds(agents, grouping, unchecked):
    ds = geopool.sweep(
        agents=agents,
        rounds=40,
        runs=8,
        kinds=["one", "rest"],
        one_share=1 / agents,
        one_c=1,
        measures="speed",
        by_agent=True,
    )
    for place, kind in enumerate(ds.kind.values):
        own = ds.brier_by_agent.where(ds.kind_by_agent == place).mean("agent")
        np.testing.assert_allclose(own, ds.brier_by_kind.sel(kind=kind), rtol=1e-5)
    np.testing.assert_array_equal(ds.speed_by_agent.sel(agent=0), ds.speed_by_kind.sel(kind="one"))
    assert ds.brier_by_agent.std("agent").max() > 0.1
