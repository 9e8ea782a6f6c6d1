"""Dialogues, against Aumann's theorem and a plain version in sets and fractions."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import geopool
from geopool import InputError, runtime
from geopool.devices import find_devices, running_on
from geopool.models.agreement.dialogue import converse

AGENTS, WORLDS = 3, 8


def by_world(values):
    return st.lists(values, min_size=WORLDS, max_size=WORLDS)


def by_agent(values):
    return st.lists(by_world(values), min_size=AGENTS, max_size=AGENTS)


def plain_dialogue(weights, labels, event, world):
    """What is said in each round, to the first in which no partition is refined."""
    worlds = range(WORLDS)
    known = [[{v for v in worlds if own[v] == own[w]} for w in worlds] for own in labels]
    rounds = []
    while True:
        before, said = known, []
        for agent, prior in enumerate(weights):
            beliefs = [
                Fraction(sum(prior[v] for v in cell if event[v]), sum(prior[v] for v in cell))
                for cell in known[agent]
            ]
            known = [
                [{v for v in own[w] if beliefs[v] == beliefs[w]} for w in worlds] for own in known
            ]
            said.append(float(beliefs[world]))
        rounds.append(said)
        if known == before:
            return rounds


def _converse(*setting):
    return converse(*setting, longest=WORLDS)


def dialogue(weights, labels, event, world):
    priors = np.array(weights) / np.sum(weights, axis=1, keepdims=True)
    with running_on(find_devices("cpu")[0]):
        results = runtime.jit(_converse, "cpu")(priors, np.array(labels), np.array(event), world)
        return {name: np.asarray(x) for name, x in results.items()}


SETTING = by_agent(st.integers(0, 3)), by_world(st.booleans()), st.integers(0, WORLDS - 1)


@settings(max_examples=200)
@given(by_world(st.sampled_from([1, 2, 3, 0.1, 1e-9, 1e-40])), *SETTING)
def test_a_common_prior_ends_in_agreement(prior, labels, event, world):
    results = dialogue([prior] * AGENTS, labels, event, world)
    assert results["disagreement"] < 1e-12
    assert np.ptp(results["posterior"]) < 1e-12


@settings(max_examples=200)
@given(by_agent(st.integers(1, 3)), *SETTING)
def test_rounding_changes_nothing_from_exact_fractions(weights, labels, event, world):
    expected = plain_dialogue(weights, labels, event, world)
    results = dialogue(weights, labels, event, world)
    assert results["rounds"] == len(expected) - 1
    np.testing.assert_allclose(results["dialogue"][: len(expected)], expected, atol=1e-14)


def test_repeated_announcements_do_not_end_the_dialogue():
    ds = geopool.sweep(experiment="dialogue")
    assert "run" not in ds.dims
    np.testing.assert_allclose(ds.dialogue[:3], [[1 / 3, 1 / 4], [1 / 3, 1 / 4], [1 / 3, 1 / 3]])
    assert (ds.rounds, ds.rounds_to_settle, ds.disagreement) == (3, 3, 0)


TWO_COINS = {"model": "agreement", "partitions": [[[1, 2], [3, 4]], [[1, 3], [2, 4]]], "world": 1}


def test_agreement_can_fall_short_of_sharing_the_evidence():
    ds = geopool.sweep(**TWO_COINS, event=[1, 4])
    assert ds.posterior.values.tolist() == [0.5, 0.5]
    assert ds.p_shared.values.tolist() == [1, 1]
    assert (ds.rounds, ds.disagreement, ds.shortfall) == (0, 0, 0.5)


def test_different_priors_can_agree_to_disagree():
    priors = [[0.25, 0.25, 0.25, 0.25], [0.4, 0.1, 0.1, 0.4]]
    ds = geopool.sweep(**TWO_COINS, event=[1, 4], prior=priors)
    np.testing.assert_allclose(ds.posterior, [0.5, 0.8])
    assert ds.disagreement.item() == pytest.approx(0.3)


def test_equal_posteriors_stay_equal_and_tiny_different_ones_do_not():
    # 0.1 + 0.2 is not 0.3 in floats, but agent 1 gives 0.6 in both cells, and so reveals nothing.
    keys = {"model": "agreement", "partitions": [[[1, 2, 3], [4, 5]], [[1, 2, 3, 4, 5]]]}
    keys |= {"event": [1, 2, 4], "world": 1}
    assert geopool.sweep(**keys, prior=[0.1, 0.2, 0.2, 0.3, 0.2]).rounds == 0
    tiny = geopool.sweep(**keys, prior=[1e-20, 1e-20, 0.5, 3e-20, 0.5])
    np.testing.assert_allclose(tiny.posterior, [4e-20, 4e-20], rtol=1e-12)


@pytest.mark.thorough
def test_random_dialogues_agree_only_with_a_common_prior():
    ds = geopool.sweep(model="agreement", agents=3, worlds=40, cells=3, spread=[0, 1], runs=300)
    assert (ds.disagreement.sel(spread=0) == 0).all()
    assert ds.disagreement_mean.sel(spread=1) > 0.05
    # With a common prior, the mean posterior is the mean prior of a random event.
    common = ds.sel(spread=0, agent=1)
    assert abs(common.posterior_mean - 0.5) < 4 * common.posterior_sem


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"partitions": [[[1, 2], [2, 3]], [[1, 2, 3]]]}, "agent 1 overlap in world 2"),
        ({"partitions": [[[1, 2, 3]], [[1], [3]]]}, "agent 2 miss world 2"),
        ({"partitions": [[1, 2], [3]]}, "each agent's cells like"),
        ({"prior": [0.2] * 5}, "a partition may miss no world"),
        ({"event": [9]}, "event names 9"),
        ({"prior": [0, 0.5, 0.25, 0.25]}, "cannot be the actual world"),
        ({"agents": 3}, "partitions has 2 agents"),
    ],
)
def test_bad_input_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        geopool.sweep(**TWO_COINS | keys)
