"""The results and worked examples of Pettigrew and Weisberg's *Geometric Pooling*."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import stats

from geopool import InputError
from geopool.figures.paper import FIGURES
from geopool.pooling import (
    Beta,
    Dirichlet,
    condition,
    delta,
    flips_like,
    geometric,
    harmonic,
    jeffrey,
    linear,
    multiplicative,
    observe,
    pool_densities,
    predict,
    sequence_chances,
    sequences,
)

BIASES = np.linspace(0, 1, 8)


def distributions(size=8, zeros=True):
    masses = st.floats(1e-3, 1)
    masses = st.one_of(masses, masses, st.just(0.0)) if zeros else masses
    return arrays(float, size, elements=masses, fill=st.nothing()).filter(np.any).map(normal)


def normal(mass):
    return mass / mass.sum()


def counts(size):
    return arrays(int, size, elements=st.integers(0, 30), fill=st.nothing())


events = arrays(bool, 8, elements=st.sampled_from([True, True, False]), fill=st.nothing())
alphas = st.floats(0.01, 1)
shapes = st.floats(0.1, 20)


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize("pool", [geometric, harmonic, delta])
@given(distributions(), events, events)
def test_propositions_1_and_2_pooled_posteriors_hold_all_the_evidence(pool, p, e, f):
    assume(p @ (e & f) > 0)
    close(pool(condition(p, e), condition(p, f)), normal(p * (e & f)))


@given(distributions(), events, events)
def test_proposition_1_extends_to_the_biases_by_jeffrey_conditioning(prior, e, f):
    chances = sequence_chances(BIASES, 3).values
    p = predict(prior, chances)
    assume(p @ (e & f) > 0)
    pooled = geometric(condition(p, e), condition(p, f))
    close(jeffrey(prior, chances, pooled), normal(prior * (chances @ (e & f))))


@given(distributions(), distributions(), events, events)
def test_proposition_3_geometric_pooling_commutes_with_conditioning(p, q, e, f):
    assume((p * q) @ (e & f) > 0)
    pooled = geometric(condition(p, e), condition(q, f))
    close(pooled, condition(geometric(p, q), e & f))
    close(pooled, normal(np.sqrt(p * q) * (e & f)))


@given(distributions(), distributions(), events, events, alphas)
def test_proposition_7_so_does_multiplicative_pooling(p, q, e, f, alpha):
    assume((p * q) @ (e & f) > 0)
    pooled = multiplicative(condition(p, e), condition(q, f), alpha=alpha)
    close(pooled, condition(multiplicative(p, q, alpha=alpha), e & f))


@given(distributions(), distributions(zeros=False), events, events)
def test_delta_takes_only_the_evidence_of_a_regular_fellow(p, q, e, f):
    assume(p @ (e & f) > 0)
    close(delta(condition(p, e), condition(q, f)), normal(p * (e & f)))


@given(distributions(), counts(2), counts(2))
def test_proposition_4_geometric_pooling_halves_the_data(p, yours, theirs):
    assume(p[1:-1].any())
    heads, tails = (yours + theirs) / 2
    pooled = geometric(observe(p, BIASES, yours), observe(p, BIASES, theirs))
    close(pooled, normal(p * BIASES**heads * (1 - BIASES) ** tails))


@given(shapes, shapes, st.integers(0, 100), st.data())
def test_proposition_5_equal_samples_pool_predictions_linearly(a, b, flips, data):
    heads = [data.draw(st.integers(0, flips)) for _ in range(2)]
    you, fellow = (Beta(a, b).observe([k, flips - k]) for k in heads)
    close(geometric(you, fellow).mean, (you.mean + fellow.mean) / 2)


@given(
    distributions(),
    distributions(),
    st.lists(distributions(3), min_size=8, max_size=8),
    counts(3),
    counts(3),
    alphas,
)
def test_theorem_6_pools_the_priors_and_scales_the_data(p, q, dice, yours, theirs, alpha):
    possible = (np.array(dice) > 0) | (yours + theirs == 0)
    assume((p * q) @ possible.all(axis=1) > 0)
    pooled = multiplicative(observe(p, dice, yours), observe(q, dice, theirs), alpha=alpha)
    close(pooled, observe(multiplicative(p, q, alpha=alpha), dice, alpha * (yours + theirs)))


@given(arrays(float, (2, 3), elements=st.floats(0.6, 20)), counts(3), counts(3), alphas)
def test_theorem_6_for_densities(priors, yours, theirs, alpha):
    p, q = map(Dirichlet, priors)
    pooled = multiplicative(p.observe(yours), q.observe(theirs), alpha=alpha)
    expected = multiplicative(p, q, alpha=alpha).observe(alpha * (yours + theirs))
    close(pooled.parameters, expected.parameters)


def test_proposition_5_needs_equal_samples():
    you, fellow = Beta(1, 1).observe([1, 0]), Beta(1, 1).observe([0, 8])
    close([geometric(you, fellow).mean, linear(you.mean, fellow.mean)], [3 / 13, 23 / 60])


def test_proposition_7_needs_a_positive_alpha():
    p, e = [0.5, 0.5], [True, False]
    close(multiplicative(condition(p, e), p, alpha=0), [0.5, 0.5])
    close(condition(multiplicative(p, p, alpha=0), e), [1, 0])


def test_theorem_6_needs_the_posteriors_to_overlap():
    you, fellow = (observe([0.5, 0.5], [0, 1], flip) for flip in ([1, 0], [0, 1]))
    with pytest.raises(InputError, match="no overlapping support"):
        geometric(you, fellow)


def test_upco_counts_a_shared_prior_twice():
    prior = Beta(2, 2)
    assert multiplicative(prior.observe([7, 3]), prior.observe([3, 7])) == Beta(13, 13)
    assert prior.observe([10, 10]) == Beta(12, 12)


def test_the_two_toss_tables():
    prior = sequences(Beta(1, 1), 2)
    you, fellow = condition(prior, flips_like("H?")), condition(prior, flips_like("?T"))
    assert prior["sequence"].values.tolist() == ["HH", "HT", "TH", "TT"]
    close(prior, [1 / 3, 1 / 6, 1 / 6, 1 / 3])
    close(you, [2 / 3, 1 / 3, 0, 0])
    close(fellow, [0, 1 / 3, 0, 2 / 3])
    close(linear(you, fellow), [1 / 3, 1 / 3, 0, 1 / 3])
    for pool in (geometric, harmonic, delta):
        close(pool(you, fellow), [0, 1, 0, 0])


def test_the_die():
    prior = Dirichlet([1, 2, 3, 4, 5, 6])
    you, fellow = prior.observe([10, 10, 10, 20, 20, 30]), prior.observe([30, 20, 20, 10, 10, 10])
    assert geometric(you, fellow) == prior.observe([20, 15, 15, 15, 15, 20])


@pytest.mark.parametrize(("alpha", "as_if"), [(1, [2, 4]), (0.5, [0.5, 1.5])])
def test_pooling_ht_with_tt_twice(alpha, as_if):
    flip = {"H": [1, 0], "T": [0, 1]}
    shared = Beta(1, 1)
    for yours, theirs in zip("HT", "TT", strict=True):
        each = shared.observe(flip[yours]), shared.observe(flip[theirs])
        shared = multiplicative(each, alpha=alpha)
    assert shared == Beta(1, 1).observe(as_if)


@pytest.mark.parametrize(("rule", "keys"), [("geometric", {}), ("multiplicative", {"alpha": 0.7})])
def test_a_grid_of_uneven_steps_agrees_with_the_closed_form(rule, keys):
    grid = np.linspace(0, 1, 2001) ** 2
    sources, weights = (Beta(71, 31), Beta(31, 71)), [2, 1]
    exact = {"geometric": geometric, "multiplicative": multiplicative}[rule]
    expected = exact(sources, weights=weights, **keys).pdf(grid)
    actual = pool_densities(rule, sources, grid=grid, weights=weights, **keys)
    assert_allclose(actual, expected, rtol=1e-5, atol=1e-12)


def curves(name, **keys):
    return [line.get_data() for line in FIGURES[name](**keys).axes[0].lines]


def test_figures_1_to_3_draw_the_densities_of_their_captions():
    beta = stats.beta.pdf
    greens = {
        "figure1": lambda t: (beta(t, 72, 31) + beta(t, 71, 32)) / 2,
        "figure2": lambda t: (beta(t, 71, 31) + beta(t, 31, 71)) / 2,
        "figure3": lambda t: beta(t, 51, 51),
    }
    for name, green in greens.items():
        (t, blue), (_, yellow), (_, red), (_, drawn) = curves(name)
        expected = [beta(t, 71, 31), beta(t, 31, 71), beta(t, 101, 101), green(t)]
        assert_allclose([blue, yellow, red, drawn], expected, rtol=1e-8, atol=1e-12)


def test_the_figures_take_counts_and_priors_as_text():
    keys = {"yours": ["7", "3"], "theirs": [0, 4], "prior": [2, 2], "their_prior": ["0.5", "1"]}
    t, green = curves("figure3", alpha="1", **keys)[3]
    close(green, stats.beta.pdf(t, 8.5, 9))
    t, green = curves("figure2", **keys)[3]
    close(green, (stats.beta.pdf(t, 9, 5) + stats.beta.pdf(t, 0.5, 5)) / 2)
    (t, first), (_, second) = curves("figure4", betas=[["2", "1"], [1, 1]])
    close([first, second], [2 * t, np.ones_like(t)])


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("figure1", {"yours": "70"}, "yours takes two numbers"),
        ("figure2", {"theirs": [-1, 2]}, "theirs must be a number at least 0"),
        ("figure3", {"prior": [0, 1]}, "prior must be a number above 0"),
        ("figure3", {"prior": [0.1, 1], "yours": [0, 1], "theirs": [0, 1], "alpha": 1}, "improper"),
        ("figure4", {"betas": [[1, 2], [3]]}, "betas takes two numbers"),
    ],
)
def test_a_figure_refuses_bad_keys(name, keys, message):
    with pytest.raises(InputError, match=message):
        FIGURES[name](**keys)
