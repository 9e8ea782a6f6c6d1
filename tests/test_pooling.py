"""`geopool.pooling` against plain formulas, on every kind of array."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

from geopool import InputError, pooling
from geopool.pooling import Beta, Dirichlet

RNG = np.random.default_rng(0)
P, Q = [0.2, 0.3, 0.5], [0.6, 0.3, 0.1]
NAMES = ["a", "b", "c"]


def named(values, names=NAMES):
    return xr.DataArray(values, {"h": names})


def normal(mass):
    return mass / mass.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("name", "keys", "formula"),
    [
        ("linear", {}, lambda p, w: np.average(p, 0, w)),
        ("geometric", {}, lambda p, w: np.exp(np.average(np.log(p), 0, w))),
        ("harmonic", {}, lambda p, w: 1 / np.average(1 / p, 0, w)),
        (
            "multiplicative",
            {"alpha": 0.3},
            lambda p, w: np.exp(0.3 * np.tensordot(w, np.log(p), 1)),
        ),
    ],
)
def test_a_large_batch_of_weighted_sources_follows_the_formula(name, keys, formula):
    p, weights = RNG.dirichlet(np.ones(16), (50, 256)), RNG.random(50)
    pooled = getattr(pooling, name)(p, weights=weights, **keys)
    assert pooled.dtype == np.float64
    assert_allclose(pooled, normal(formula(p, weights)), rtol=1e-11)


def test_a_product_of_many_sources_does_not_underflow():
    sources = [[1e-5, 1 - 1e-5], [1 - 1e-5, 1e-5]] * 500 + [[0.25, 0.75]]
    assert_allclose(pooling.multiplicative(sources), [0.25, 0.75], rtol=1e-7)


@pytest.mark.parametrize("pool", [pooling.geometric, pooling.harmonic, pooling.multiplicative])
def test_zeros_are_exact_unless_their_source_has_no_weight(pool):
    assert pool([0, 0.5, 0.5], P)[0] == 0
    assert_allclose(pool([1, 0, 0], P, weights=[0, 1]), P)
    with pytest.raises(InputError, match="no overlapping support"):
        pool([1, 0, 0], [0, 0.5, 0.5])


def test_the_result_is_of_the_kind_that_was_given():
    expected = normal(np.sqrt(np.multiply(P, Q)))
    for given, kind in [(list, np.ndarray), (jnp.array, jax.Array), (named, xr.DataArray)]:
        pooled = pooling.geometric(given(P), given(Q))
        assert isinstance(pooled, kind)
        assert_allclose(pooled, expected, rtol=1e-6)
    assert isinstance(pooling.linear(0.2, 0.4), float)
    assert pooling.linear([0.2, 0.4], weights=[1, 3]) == pytest.approx(0.35)
    assert not jax.config.jax_enable_x64


def test_labels_decide_what_is_matched():
    expected = named([0.3, 0.3, 0.4])
    backwards = named(Q[::-1], NAMES[::-1])
    for q in (backwards, backwards.to_series(), backwards.to_series().to_dict(), Q):
        xr.testing.assert_allclose(pooling.linear(named(P), q, weights=[3, 1]), expected)
    together = xr.DataArray(np.transpose([P, Q]), {"h": NAMES, "who": ["ann", "bo"]})
    weights = {"bo": 1, "ann": 3}
    xr.testing.assert_allclose(pooling.linear(together, source="who", weights=weights), expected)
    assert_allclose(pooling.linear({"ann": P, "bo": Q}, weights=weights), expected)
    assert_allclose(pooling.linear(pd.DataFrame([P, Q], ["ann", "bo"]), weights=weights), expected)


def test_a_dataarray_keeps_its_other_dimensions():
    values = RNG.dirichlet(np.ones(3), (2, 4))
    p = xr.DataArray(values, {"source": [0, 1], "day": [5, 6, 7, 8], "h": NAMES})
    pooled = pooling.linear(p.transpose("h", "day", "source"), dim="h")
    xr.testing.assert_allclose(pooled, p.mean("source"))
    xr.testing.assert_allclose(pooling.linear(p.sel(source=0), p.sel(source=1)), pooled)
    truth = xr.DataArray(list("cbaa"), {"day": [8, 7, 6, 5]})
    chosen = pooled.values[range(4), [0, 0, 1, 2]]
    assert_allclose(pooling.log_score(pooled, truth).sel(day=[5, 6, 7, 8]), -np.log(chosen))
    assert_allclose(pooling.log_score(pooled, list("aabc")), -np.log(chosen))
    chances = xr.DataArray([[1, 0], [0.5, 0.5], [0, 1]], {"h": NAMES, "side": ["H", "T"]})
    xr.testing.assert_allclose(pooling.predict(pooled, chances[::-1]), xr.dot(pooled, chances))


def test_an_undefined_pool_is_nan_under_jit():
    p, q = np.array([[1.0, 0], [0.5, 0.5]]), np.array([[0.0, 1], [0.5, 0.5]])
    for pool in (pooling.geometric, pooling.harmonic, pooling.multiplicative, pooling.delta):
        np.testing.assert_allclose(jax.jit(pool)(p, q), [[np.nan, np.nan], [0.5, 0.5]])
    assert np.isnan(jax.jit(pooling.geometric)(0.0, 1.0))


def test_pools_and_scores_work_under_jit_vmap_and_grad():
    def loss(alpha, weight, p):
        pooled = pooling.multiplicative(p, Q, weights=[weight, 1], alpha=alpha)
        known = pooling.linear(P, Q)
        return pooling.log_score(pooling.update(pooled, known), 2)

    p = jnp.array([[0.0, 0.5, 0.5], P])
    gradient = jax.jit(jax.vmap(jax.grad(loss, (0, 1)), (None, None, 0)))(0.5, 2.0, p)
    for row, found in zip(np.array(p, float), np.transpose(gradient), strict=True):
        steps = [(1e-6, 0), (0, 1e-6)]
        slopes = [(loss(0.5 + a, 2 + w, row) - loss(0.5, 2.0, row)) / 1e-6 for a, w in steps]
        assert_allclose(found, slopes, atol=1e-4)


def test_a_user_pool_is_called_like_a_built_in_one():
    def keenest(log_p, weights):
        return jnp.where(weights[:, None] > 0, log_p, -jnp.inf).max(axis=0)

    assert_allclose(pooling.pool(keenest, P, Q), normal(np.maximum(P, Q)))
    with pytest.raises(InputError, match="gave NaN"):
        pooling.pool(lambda log_p, weights: jnp.sqrt(log_p[0]), P, Q)


def test_conditioning_takes_marks_or_labels():
    for event in (
        [True, False, True],
        ["c", "a"],
        {"a", "c"},
        named([True, True, False], [*"cab"]),
    ):
        assert_allclose(pooling.condition(named(P), event), [2 / 7, 0, 5 / 7])


def test_jeffrey_conditioning_sets_the_cells_and_keeps_the_ratios_within_them():
    expected = [0.36, 0.54, 0.1]
    assert_allclose(pooling.jeffrey(P, ["x", "x", "y"], {"y": 0.1, "x": 0.9}), expected)
    assert_allclose(pooling.jeffrey(P, [[1, 0], [1, 0], [0, 1]], [0.9, 0.1]), expected)
    cells = {"c": "y", "a": "x", "b": "x"}
    assert_allclose(pooling.jeffrey(named(P), cells, {"y": 0.1, "x": 0.9}), expected)
    biases = np.array([0.1, 0.5, 0.8])
    mixture = 0.3 * normal(P * biases) + 0.7 * normal(P * (1 - biases))
    assert_allclose(pooling.jeffrey(P, biases, 0.3), mixture)


def test_sequences_follow_the_principal_principle():
    biases = np.array([0, 0.25, 1])
    p = pooling.sequences(P, 3, biases)
    assert p.sum() == pytest.approx(1)
    assert p.sel(sequence="HTH") == pytest.approx(0.3 * 0.25**2 * 0.75)
    assert p[pooling.flips_like("??H")].sum() == pytest.approx(pooling.predict(P, biases))
    assert_allclose(pooling.predict(P, pooling.sequence_chances(biases, 3)), p)
    hth = pooling.sequences(Beta(2, 3), 3).sel(sequence="HTH")
    assert hth == pytest.approx(stats.betabinom.pmf(2, 3, 2, 3) / 3)


def test_a_long_record_does_not_underflow():
    assert_allclose(pooling.observe([0.5, 0.5], [0.25, 0.75], [5001, 5000]), [0.25, 0.75])


def test_densities_on_a_grid():
    grid = np.linspace(-12, 12, 801)
    wide, narrow = stats.norm(-1, 2), stats.norm(1, 1)
    pooled = pooling.pool_densities("multiplicative", wide, 7 * narrow.pdf(grid), grid=grid)
    assert_allclose(pooled, stats.norm.pdf(grid, 0.6, 0.8**0.5), atol=1e-9)
    labelled = [xr.DataArray(3 * one.pdf(grid), {"x": grid}) for one in (wide, narrow)]
    mixture = (wide.pdf(grid) + narrow.pdf(grid)) / 2
    assert_allclose(pooling.pool_densities("linear", labelled), mixture, atol=1e-7)
    harmonic = 1 / (1 / wide.pdf(grid) + 1 / narrow.pdf(grid))
    harmonic /= np.trapezoid(harmonic, grid)
    assert_allclose(pooling.pool_densities("harmonic", labelled), harmonic, atol=1e-7)


def test_densities_on_a_grid_of_two_dimensions():
    axes = np.linspace(-7, 7, 41), np.linspace(-7, 7, 51)
    sources = [stats.multivariate_normal(mean) for mean in ([1, 0], [-1, 1])]
    expected = np.outer(stats.norm.pdf(axes[0]), stats.norm.pdf(axes[1], 0.5))
    assert_allclose(pooling.pool_densities("geometric", sources, grid=axes), expected, atol=1e-9)


def test_sharp_densities_still_overlap():
    grid = np.linspace(0, 1, 801)
    pooled = pooling.pool_densities("geometric", Beta(9001, 1001), Beta(1001, 9001), grid=grid)
    assert_allclose(pooled, stats.beta.pdf(grid, 5001, 5001), atol=1e-6)


def test_scores():
    assert_allclose(pooling.brier([P, Q], [2, 0]), [0.38, 0.26])
    assert_allclose(pooling.brier(P, [2, 0]), [0.38, 0.98])
    assert pooling.brier(pooling.yes_no(0.7), True) == pytest.approx(2 * 0.3**2)
    assert pooling.log_score(named(P), "b") == pytest.approx(-np.log(0.3))
    assert pooling.rps(P, 0) == pytest.approx((0.8**2 + 0.5**2) / 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pooling.linear(P, [0.5, 0.6, -0.1]), "sources has -0.1 at [1, 2]"),
        (lambda: pooling.linear(P, [0.5, np.nan, 0.5]), "sources has nan"),
        (lambda: pooling.linear(P, [0.5, 0.2, 0.1]), "sources at [1] sums to 0.8"),
        (lambda: pooling.linear(70, 30), "sources has 70"),
        (lambda: pooling.linear(P, [0.5, 0.5]), "over the same hypotheses"),
        (lambda: pooling.linear(P, 1 / 3), "over the same hypotheses"),
        (lambda: pooling.linear(P, "abc"), "expected numbers"),
        (lambda: pooling.linear([]), "at least one source"),
        (lambda: pooling.linear(P, Q, weights=[1]), "2 sources need a list of 2 weights"),
        (lambda: pooling.linear(P, Q, weights=[1, -1]), "weights must be finite and at least 0"),
        (lambda: pooling.linear(P, Q, weights=[0, 0]), "at least one weight"),
        (lambda: pooling.linear(P, Q, weights={"a": 1, "b": 2}), "the weights have names"),
        (lambda: pooling.linear(P, Q, alpha=2), "unknown argument of the linear pool"),
        (lambda: pooling.linear(named(P), named(Q, [*"abd"])), "only some of the arrays have"),
        (lambda: pooling.multiplicative(P, Q, alpha=-1), "alpha must be finite and at least 0"),
        (lambda: pooling.pool("geometrik", P, Q), "Did you mean 'geometric'?"),
        (lambda: pooling.geometric(0, 1), "no overlapping support"),
        (lambda: pooling.delta([1, 0, 0], [0, 0.5, 0.5]), "no overlapping support"),
        (lambda: pooling.condition([1, 0, 0], [False, True, True]), "has probability 0"),
        (lambda: pooling.condition(P, [0, 1, 2]), "True or False for each state"),
        (lambda: pooling.condition(named(P), ["z"]), "unknown label 'z'"),
        (lambda: pooling.jeffrey([1, 0, 0], [True, False, False], 0.5), "has probability 0"),
        (lambda: pooling.jeffrey(P, [*"xxy"], {"x": 1}), "unknown cell 'y'"),
        (lambda: pooling.observe([0.5, 0.5], [0, 1], [1, 1]), "the counts have probability 0"),
        (lambda: pooling.predict(P, [0.5, 0.5]), "a row for each of 3 hypotheses"),
        (lambda: pooling.sequences(Beta(1, 1), 40), "at most 20"),
        (lambda: pooling.brier(P, 3), "truth must be a position from 0 to 2"),
        (lambda: pooling.brier(0.7, 1), "give yes_no(p)"),
        (lambda: Beta(0, 1), "above 0"),
        (lambda: pooling.multiplicative(Beta(0.5, 1), Beta(0.5, 1)), "improper"),
        (lambda: pooling.multiplicative([Beta(2 / 3, 1)] * 3), "improper"),
        (lambda: pooling.linear(Beta(1, 1), Beta(2, 2)), "use pool_densities"),
        (lambda: pooling.geometric(Beta(1, 1), Dirichlet([1, 1, 1])), "all Betas"),
        (lambda: pooling.pool_densities("linear", Beta(0.5, 1), P, grid=[0, 0.5, 1]), "infinite"),
        (lambda: pooling.pool_densities("linear", P, Q, grid=[1, 0.5, 0]), "rising"),
        (lambda: pooling.pool_densities("harmonic", [1, 0], [0, 1], grid=[0, 1]), "no overlapping"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=re.escape(message)):
        call()
