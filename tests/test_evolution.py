"""Evolution against the mathematics of selection, on a toy model and on the community."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from commands import assert_same_bits
from evolving import TOY

import geopool
from geopool.cli.main import main
from geopool.models.evolution import model
from geopool.models.evolution.populations import proportional

FILE = f"{Path(__file__).parent / 'evolving.py'}:TOY"
PAIR = {"model": TOY, "kinds": ["a", "b"], "fitness": "loss"}
SELECTIONS = ["truncation", "proportional"]
COMMUNITY = {"agents": 10, "rounds": 30, "kinds": ["a", "b"], "update": "bayes", "epsilon": 0}


def assert_near(ds, name, expected):
    assert (abs(ds[f"{name}_mean"] - expected) <= 3.5 * ds[f"{name}_sem"] + 1e-6).all()


@pytest.mark.parametrize("noise", [pytest.param(0, marks=pytest.mark.thorough), 2])
def test_identical_kinds_take_over_in_proportion_to_their_shares(noise):
    """Scores all tie, or have so long a tail that one agent mostly beats a mean of many."""
    shares = xr.DataArray([0.08, 0.3, 0.62], dims="kind")
    keys = PAIR | {"kinds": ["a", "b", "c"], "a_share": 0.08, "b_share": 0.3, "survivors": 0.3}
    ds = geopool.evolve(
        **keys, noise=noise, selection=SELECTIONS, games=2, generations=60, runs=800
    )
    assert ds.undecided.mean() < 0.005
    assert_near(ds, "takeover", shares)
    assert_near(ds.isel(generation=[0, 1, 5]), "share", shares)


def test_truncation_doubles_a_kind_that_is_always_better():
    ds = geopool.evolve(**PAIR, agents=16, a_share=1 / 16, b_cost=1, noise=0, generations=6, runs=2)
    assert (16 * ds.share.sel(kind="a") == [[1, 2, 4, 8, 16, 16, 16]]).all()
    assert (ds.takeover == [[1, 0]]).all() and (ds.takeover_time == 4).all()
    higher = geopool.evolve(**PAIR | {"fitness": "gain"}, b_cost=1, noise=0, generations=1, runs=2)
    assert (higher.takeover == [[1, 0]]).all()


def test_proportional_selection_draws_parents_by_their_lead_over_the_worst():
    keys = PAIR | {"kinds": ["a", "b", "c"], "a_share": 0.2, "b_share": 0.5}
    ds = geopool.evolve(
        **keys, b_cost=3, c_cost=4, noise=0, selection="proportional", generations=1, runs=2000
    )
    chance = 0.2 * 4 / (0.2 * 4 + 0.5 * 1)
    assert_near(ds, "final_share", [chance, 1 - chance, 0])
    assert ds.final_share.sel(kind="a").var() == pytest.approx(chance * (1 - chance) / 10, 0.1)


@pytest.mark.parametrize(
    ("losses", "parents"),
    [([np.inf, 1, 2], {1}), ([np.inf, 2, 2], {1, 2}), ([np.inf] * 3, {0, 1, 2})],
)
def test_an_infinite_loss_has_children_only_among_its_like(losses, parents):
    assert set(proportional(np.array([losses]), np.array([[0, 0.4, 0.99]]))[0]) == parents


def test_mutation_alone_evens_out_the_shares_at_its_rate():
    keys = PAIR | {"kinds": ["a", "b", "c"], "a_share": 1}
    ds = geopool.evolve(**keys, mutation=[0.02, 0.3], survivors=1, generations=8, runs=500)
    left = (1 - 1.5 * ds.mutation) ** ds.generation
    assert_near(ds.sel(kind="a"), "share", (1 + 2 * left) / 3)
    assert_near(ds.sel(kind="c"), "share", (1 - left) / 3)


def test_a_trait_climbs_to_its_best_value_and_stays_put_without_mutation():
    keys = PAIR | {"agents": 30, "a_share": 1, "traits": "a_c", "c": [0.1, 20], "noise": 0}
    ds = geopool.evolve(**keys, trait_mutation=[0, 0.1], runs=10, record=True)
    trait = ds.a_c_by_generation
    assert (abs(trait.sel(trait_mutation=0) / ds.c - 1) < 1e-6).all()
    assert (abs(trait.sel(trait_mutation=0.1, generation=100) - 2) < 0.4).all()
    first = ds.loss_by_generation.sel(generation=0)
    assert (abs(first - np.log(ds.c / 2) ** 2) < 1e-6).all()


def test_an_unselected_trait_takes_steps_of_its_size_and_keeps_its_bounds():
    keys = PAIR | {"agents": 1, "a_share": 1, "traits": ["a_c", "b_c"], "trait_mutation": 1}
    ds = geopool.evolve(**keys, trait_step=[0.2, 10], generations=9, runs=600)
    small, large = ds.a_c_by_generation.sel(generation=9)
    assert np.log(small).std() == pytest.approx(0.2 * 3, rel=0.1)
    assert large.max() == 100 and ds.b_c_by_generation.isnull().all()


def test_a_population_depends_on_neither_its_batch_nor_its_record(monkeypatch):
    keys = PAIR | {"traits": "a_c", "games": 2, "mutation": 0.02}
    whole = geopool.evolve(**keys, b_cost=[0, 0.2], generations=30, runs=12)
    monkeypatch.setattr(model, "_lanes", lambda *_: 2)
    part = geopool.evolve(**keys, b_cost=0.2, generations=20, runs=5, record=True)
    for name in ("share", "a_c_by_generation"):
        np.testing.assert_array_equal(part[name], whole[name][1, :5, :21])
    assert (part.loss_by_generation.diff("generation") != 0).all()
    assert not geopool.evolve(**keys, generations=30, runs=12, seed=1).share.equals(whole.share[0])


def test_the_command_shards_and_grows_and_its_recipe_remakes_it(tmp_path, capsys):
    out = tmp_path / "a.nc"
    words = ["evolve", f"model={FILE}", "kinds=[a,b]", "fitness=loss", "generations=5"]
    words += ["traits=[a_c]", "b_cost=[0,1]", f"out={out}"]
    assert main([*words, "runs=4", "shard=1/2"]) == main([*words, "runs=4", "shard=2/2"]) == 0
    assert main(["merge", str(out)]) == main([*words, "runs=9"]) == 0
    printed = capsys.readouterr().out
    assert "Resuming" in printed and "took over" in printed and "no kind had taken over" in printed
    assert_same_bits(out, geopool.sweep(**json.loads(xr.load_dataset(out).config)))
    figure = geopool.plot(out)
    assert [x.get_ylabel() for x in figure.axes[:2]] == ["share", "c (a)"] and len(figure.axes) == 6
    assert main(["evolve", "--help"]) == 0 and "survivors=0.5" in capsys.readouterr().out


def test_populations_are_sampled_stopped_and_replayed_as_runs_are():
    keys = PAIR | {"generations": 20, "noise": 0.5}
    ds = geopool.evolve(**keys, b_cost="-1..1:uniform", samples=8, sem=0.06, runs=200)
    assert ds.runs_used.max() < 200 and (ds.a_takeover_sem <= 0.06).all()
    assert ((ds.a_takeover_mean > 0.5) == (ds.b_cost > 0)).where(abs(ds.b_cost) > 0.2).all()
    ds = geopool.evolve(**keys | {"model": FILE}, traits="a_c", runs=3)
    again = geopool.replay(ds, run=2, run_code=True)
    np.testing.assert_array_equal(again.share, ds.share[2])
    assert len(geopool.plot(again).axes) == 3


def test_a_communitys_shares_move_as_a_sweep_over_them_says():
    keys = COMMUNITY | {"a_share": [0.2, 0.8], "b_misread": [0, 0.4], "a_misread": 0.2, "bias": 0.1}
    swept = geopool.sweep(**keys, runs=200).brier_by_kind_mean
    ds = geopool.evolve(**keys, selection=SELECTIONS, generations=15, runs=100)
    assert json.loads(ds.self_check)[0]["passed"]
    change = (ds.share_mean.sel(generation=1) - ds.a_share).sel(kind="a")
    assert (np.sign(change) == np.sign(swept.sel(kind="b") - swept.sel(kind="a"))).all()
    assert (ds.takeover_mean.sel(kind="a", b_misread=0.4, a_share=0.8) > 0.95).all()


def test_no_kind_inherits_a_good_place(unchecked):
    """The first three agents start out nearly sure of the truth."""
    prior = np.where(np.arange(10)[:, None] < 3, [[0.01, 0.98, 0.01]], 1 / 3)
    keys = COMMUNITY | {"hypotheses": 3, "bias": 0.5, "prior": prior, "a_share": 0.3}
    assert_near(geopool.evolve(**keys, generations=2, runs=200), "final_share", [0.3, 0.7])


@pytest.mark.thorough
def test_a_lineage_plays_with_its_own_trait(unchecked):
    keys = COMMUNITY | {"update": "expl", "a_share": 1, "bias": 0.9, "fitness": "speed", "c": 0.02}
    ds = geopool.evolve(**keys, traits="a_c", trait_step=1, generations=60, runs=8, record=True)
    speed, c = ds.speed_by_generation_mean, ds.a_c_by_generation_mean
    assert c[-1] > 0.3 and speed[-10:].mean() < speed[:5].mean() - 5


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kinds": None}, "evolution needs kinds"),
        ({"model": "bus"}, "bus cannot evolve"),
        ({"populations": 9}, "write runs=9"),
        ({"fitness": "camps"}, "unknown fitness 'camps'"),
        ({"fitness": "sped"}, "speed"),
        ({"a_share": 0.7, "b_share": 0.7}, "must sum to 1"),
        ({"z_share": 0.5}, "kind called z"),
        ({"traits": "c"}, "unknown trait 'c'"),
        ({"traits": "a_c", "update": "bayes"}, "a_c, which nothing reads"),
        ({"traits": "a_c", "c": 0}, "c must start above 0"),
        ({"traits": "a_epsilon", "epsilon": 3}, "keeps from 0 to 2"),
        ({"trait_step": 1}, "no effect without traits"),
        ({"selection": "proportional", "survivors": 0.2}, "survivors has no effect"),
        ({"record_every": 5}, "keeps no brier_by_round"),
        ({"mutation": 2}, "mutation must be"),
    ],
)
def test_bad_keys_are_refused(keys, message):
    with pytest.raises(geopool.InputError, match=message):
        geopool.evolve(**{"kinds": ["a", "b"]} | keys)
