"""The driver of runs that stop by themselves, through models of a user's own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import geopool
from geopool import InputError
from geopool.models.stopping import Dynamics, stopping_model


@pytest.mark.thorough
def test_zollmans_model_in_twenty_lines():
    ds = geopool.sweep(model="examples/zollman.py:zollman", runs=3000)
    # Model-read from the plots in Weisberg's jweisber/sep-sen.
    assert abs(ds.true_consensus_mean - 0.9764) < 4 * ds.true_consensus_sem


def waiting(kind, chance=0.01, agents=200):
    """Each agent waits for its own first success."""
    return Dynamics(
        start=lambda key: {"waited": jnp.zeros(agents), "done": jnp.zeros(agents, bool)},
        step=lambda key, x: {
            "waited": x["waited"] + ~x["done"],
            "done": x["done"] | (jax.random.uniform(key, (agents,)) < chance),
        },
        finished=lambda x: x["done"].all(),
        measures=lambda x: {"longest": x["waited"].max(), "waits": x["waited"], "kind_of": kind},
    )


def test_runs_of_unequal_lengths_share_lanes_and_replay_alone():
    model = stopping_model(waiting, by_kind=["chance"])
    keys = {"kinds": ["slow", "quick"], "quick_chance": 1, "chance": [0.05, 0.5], "rounds": 120}
    ds = geopool.sweep(model=model, runs=100, **keys)
    assert ds.measures.split()[:2] == ["longest", "waits"]
    np.testing.assert_array_equal(ds.longest, ds.rounds_taken)
    assert (ds.rounds_taken.where(ds.unfinished == 1, 120) == 120).all()
    unfinished = 1 - (1 - 0.95**120) ** 100
    assert abs(ds.unfinished_mean[0] - unfinished) < 4 * ds.unfinished_sem[0]
    assert (ds.waits[..., 100:] == 1).all()
    np.testing.assert_allclose(ds.waits[..., :100].mean(["run", "agent"]), [20, 2], rtol=0.04)

    rebuilt = geopool.replay(ds, model=model, chance=0.5, run=97)
    assert rebuilt.waited_by_round.dims == ("round", "agent")
    np.testing.assert_array_equal(rebuilt.waited_by_round[-1], ds.waits.sel(chance=0.5, run=97))


@pytest.mark.thorough
def test_a_users_network_gives_bounded_confidence(unchecked):
    @stopping_model
    def confidence(network, agents, epsilon=0.2):
        return Dynamics(
            start=lambda key: jnp.linspace(0, 1, agents),
            step=lambda key, x: network.mean(x, lambda own, theirs: abs(own - theirs) <= epsilon),
            finished=lambda x: False,
            measures=lambda x: {"opinions": x},
        )

    keys = {"agents": 60, "network": "small_world", "rewire": 0.5, "rounds": 3, "runs": 9}
    own = geopool.sweep(model=confidence, **keys)
    built_in = geopool.sweep(model="opinions", start="even", measures="opinions", **keys)
    np.testing.assert_allclose(own.opinions, built_in.opinions, atol=1e-12)
    assert (own.opinions.std("run") > 0).any()


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({"start": lambda key: 0}, {}, r"start gives int64\[\], but step gives float64\[\]"),
        ({"finished": lambda x: jnp.ones(2)}, {}, "finished must give one true or false"),
        ({"measures": lambda x: x}, {}, "measures must return a dict"),
        ({"measures": lambda x: {"unfinished": x}}, {}, "unfinished is measured already"),
        ({"step": lambda key, x: x + np.random.rand()}, {}, "jax.random"),
        ({}, {"network": "ring"}, "network has no effect unless the model has an argument"),
    ],
)
def test_what_is_refused(change, keys, message):
    sound = Dynamics(lambda key: 1.0, lambda key, x: x / 2, lambda x: x < 0.1, lambda x: {"x": x})
    with pytest.raises(InputError, match=message):
        geopool.sweep(model=stopping_model(lambda: sound._replace(**change)), **keys)


def test_an_argument_cannot_pass_for_a_key_of_the_network():
    with pytest.raises(InputError, match="an argument whose name is taken: rewire"):
        stopping_model(lambda rewire=0.5: None)
