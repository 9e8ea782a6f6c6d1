"""Users' own rules, written for one credence."""

import jax.numpy as jnp
import numpy as np
import pytest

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


def summed(log_p):
    return log_p.sum()


def branching(log_p, c):
    return log_p if c > 0 else -log_p


def rooted(log_p, log_likelihood, c):
    return log_p + log_likelihood + jnp.sqrt(0.5 - c)


def divided(p, q):
    return (p / q).max() - 1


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
        ({"update": "nowhere.py:f"}, "cannot load nowhere.py:f"),
    ],
)
def test_a_faulty_rule_is_named(keys, message):
    with pytest.raises(geopool.InputError, match=message):
        geopool.sweep(agents=3, rounds=5, runs=2, **keys)
