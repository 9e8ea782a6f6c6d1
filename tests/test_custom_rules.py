"""Users' own rules, written for one credence."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jobs import kernel_of

import geopool
from geopool.rules import rule
from geopool.rules.custom import checked, find_rule

SMALL = {"agents": 20, "rounds": 40, "runs": 3, "epsilon": [0.33, 2], "precision": "float64"}

OWN = """
import jax.numpy as jnp

def bonus(log_p, log_likelihood, best, gift=0.1):
    return jnp.log(jnp.exp(log_p + log_likelihood) + gift * best)

def mean_log(log_p, weights):
    return weights @ log_p / weights.sum()

def taxicab(p, q):
    return jnp.abs(p - q).sum()

def quadratic(p, truth):
    return ((p - truth) ** 2).sum()
"""


def test_own_rules_from_a_file_equal_the_built_in_ones_on_the_tuned_path(tmp_path, grouping):
    path = tmp_path / "own rules.py"
    path.write_text(OWN)
    names = {"update": "bonus", "pool": "mean_log", "distance": "taxicab", "measures": "quadratic"}
    own = {key: f"{path}:{name}" for key, name in names.items()}
    found = geopool.sweep(**SMALL, **own, gift=[0.2, 0.7])
    expected = geopool.sweep(**SMALL, c=[0.2, 0.7])
    assert found["update"] == "bonus"
    for name in ("brier", "quadratic"):
        values = found[name].transpose("gift", "epsilon", "run")
        np.testing.assert_allclose(values, expected.brier, rtol=1e-9)


def test_editing_a_rule_or_what_it_reads_changes_its_digest(tmp_path):
    def digest(given):
        return checked(find_rule(rule.update, given), 11, np.float32).digest

    path = tmp_path / "own.py"
    path.write_text(OWN)
    before = digest(f"{path}:bonus")
    assert digest(f"{path}:bonus") == before
    path.write_text(OWN.replace("gift * best", "2 * gift * best"))
    assert digest(f"{path}:bonus") != before

    def tempered(log_p, log_likelihood):
        return log_p + heat[0] * log_likelihood

    heat = [2.0]
    before, heat[0] = digest(tempered), 3.0
    assert digest(tempered) != before


def tempered(default):
    def tempered(log_p, log_likelihood, c=default):
        return log_p + c * log_likelihood

    tempered.__name__ += f"_{default}"
    return tempered


@pytest.mark.thorough
def test_each_rule_keeps_its_own_default(unchecked):
    keys = {"agents": 2, "rounds": 10, "runs": 2, "epsilon": 0}
    two, three = tempered(2), tempered(3)
    scaled = geopool.sweep(**keys, update="scaled", scale=[2, 3]).brier
    alone = geopool.sweep(**keys, update=two)
    assert alone.c == 2
    np.testing.assert_allclose(alone.brier, scaled[0], rtol=1e-5)
    found = geopool.sweep(**keys, update=[two, three, "expl"]).brier
    np.testing.assert_allclose(found, [*scaled, geopool.sweep(**keys).brier], rtol=1e-5)

    keys |= {"agents": 3, "kinds": ["a", "b", "x"]}
    mixed = geopool.sweep(**keys, update=two, b_c=3, x_update="expl").brier_by_kind
    expected = geopool.sweep(**keys, update="scaled", a_scale=2, b_scale=3, x_update="expl")
    np.testing.assert_allclose(mixed, expected.brier_by_kind, rtol=1e-5)
    assert kernel_of(update=two, c="own").variant != kernel_of(update=two, c=2).variant


@pytest.mark.usefixtures("unchecked")
@pytest.mark.thorough
def test_a_product_of_ones_own_has_unlimited_range():
    def upco(log_p, weights):
        return weights @ log_p

    flips = [[0] * 20] * 300 + [[1] * 20]
    ds = geopool.sweep(
        flips=flips, bias=0.1, update="bayes", pool=upco, epsilon=2, measures="credences"
    )
    assert ds.credences.sel(hypothesis=0.1).min() == 1


def summed(log_p):
    return log_p.sum()


def branching(log_p, c):
    return log_p if c > 0 else -log_p


def rooted(log_p, log_likelihood, c):
    return log_p + log_likelihood + jnp.sqrt(0.5 - c)


def divided(p, q):
    return (p / q).max() - 1


def unweighted(log_p, weights):
    return log_p.mean(axis=0)


def one_voice_each(log_p, weights):
    return jnp.minimum(weights, 1) @ log_p


def crowded(log_p, weights):
    return weights @ log_p / weights.sum() * (1 + (weights == 0).sum())


def deferential(log_p, weights):
    return log_p[0]


def plain(log_p, log_likelihood):
    return jax.nn.softmax(log_p + log_likelihood)


def surprise(p, q):
    return -p @ jnp.log(q)


def noisy(log_p):
    return log_p + np.random.default_rng().normal(size=11)


def guarded(log_p, epsilon=1e-9):
    return log_p + epsilon


def peeking(log_p, bias):
    return log_p * bias


def stuck(p):
    return p.max()


def mistyped(log_p, loglikelihood):
    return log_p + loglikelihood


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"update": summed}, r"update 'summed' returned shape \(\), but must return \(11,\)"),
        ({"update": branching}, "update 'branching' failed under JAX: TracerBool"),
        ({"update": rooted, "c": [0.2, 0.8]}, "update 'rooted' gave NaN at c=0.8 .*run=0"),
        ({"distance": divided}, "distance 'divided' gave NaN at"),
        ({"update": mistyped}, "'mistyped' reads loglikelihood: .*log_likelihood"),
        ({"pool": ["geometric", unweighted]}, "'unweighted' breaks a law: .* weight 2"),
        ({"pool": one_voice_each}, "weight 2 must count as two"),
        ({"pool": crowded}, "weight 0 must have no say"),
        ({"pool": deferential}, "order of its sources"),
        ({"update": plain}, "must return logarithms"),
        ({"distance": surprise}, "distance 0 from itself"),
        ({"update": noisy}, "draws from np.random"),
        ({"update": guarded}, "epsilon, which is the pooling radius"),
        ({"update": peeking}, "cannot read bias"),
        ({"measures": stuck}, "'stuck': that name is taken"),
        ({"measures": [lambda p: p[0], lambda p: p[1]]}, "'lambda': that name is taken"),
        ({"update": "nowhere.py:f"}, "cannot load nowhere.py:f"),
    ],
)
@pytest.mark.usefixtures("unchecked")
def test_a_faulty_rule_is_named(keys, message):
    with pytest.raises(geopool.InputError, match=message):
        geopool.sweep(agents=3, rounds=5, runs=2, **keys)
