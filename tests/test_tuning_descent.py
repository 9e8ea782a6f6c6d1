"""Descents and ranges, on losses whose minimum is known."""

from dataclasses import dataclass

import jax
import numpy as np
import pytest

from geopool.devices import running_on
from geopool.tuning import findings
from geopool.tuning.descent import basins, descend
from geopool.tuning.problem import OPTIMIZERS, resolve_search
from geopool.tuning.profile import spread_of_best, trace_profile
from geopool.tuning.search import Search
from geopool.tuning.spans import all_starts


@dataclass
class Formula:
    """Stands in for the simulation, with a loss that is a function of positions."""

    problem: object
    loss: object

    def losses(self, positions):
        return self.loss(*positions.T)

    def slopes(self, positions):
        steps = 1e-7 * np.eye(positions.shape[1])
        rises = [self.losses(positions + x) - self.losses(positions - x) for x in steps]
        return self.losses(positions), np.stack(rises, axis=1) / 2e-7

    def fresh_losses(self, positions):
        return self.loss(positions)


def formula(loss, **keys):
    (problem,) = Search(resolve_search(keys)).problems.values()
    return Formula(problem, loss)


def search(landscape, exact):
    starts = all_starts(landscape.problem.spans)
    chosen = basins(landscape.problem.spans, landscape.losses(starts), 3)
    with running_on(jax.devices("cpu")[0]):
        return sorted(descend(landscape, starts[chosen], exact), key=lambda x: x.losses[-1])


def two_basins(x):
    """The deeper basin is so narrow that its best start is worse than the other's."""
    return -np.exp(-((x - 3) ** 2) / 4) - 1.2 * np.exp(-((x - 11.4) ** 2) / 0.3)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_every_optimizer_finds_the_deeper_basin(optimizer, exact):
    landscape = formula(two_basins, optimizer=optimizer)
    best = search(landscape, exact)[0]
    assert best.ending == "converged"
    assert best.positions[-1] == pytest.approx(11.4, abs=landscape.problem.shortest)
    assert (np.diff(best.losses) <= 0).all()


def test_differences_descend_a_staircase_whose_treads_slope_the_wrong_way():
    landscape = formula(lambda x: abs(np.floor(50 * x) / 50 - 7.7) - 0.1 * (x % 0.02))
    assert search(landscape, exact=False)[0].positions[-1] == pytest.approx(7.71, abs=0.011)


def test_two_parameters_follow_a_valley_along_a_bound():
    def loss(x, y):
        return (x - 0.43 * y) ** 2 + 0.1 * (y - 12) ** 2

    best = search(formula(loss, parameter=["c", "epsilon"]), exact=False)[0]
    np.testing.assert_allclose(best.positions[-1], [4.3, 10], atol=0.01)


def test_zero_is_a_candidate_and_too_few_steps_are_admitted():
    assert search(formula(lambda x: x), exact=True)[0].positions[-1] == -1
    assert search(formula(two_basins, max_steps=1), exact=True)[0].ending == "max_steps"


def test_a_derivative_that_is_not_finite_gives_way_to_differences():
    landscape = formula(two_basins)
    landscape.slopes = lambda x: (landscape.losses(x), np.full_like(x, np.nan))
    with running_on(jax.devices("cpu")[0]):
        (path,), exact = findings._descend(landscape, np.array([[11.0]]))
    assert not exact and path.positions[-1] == pytest.approx(11.4, abs=0.01)


def test_the_range_covers_the_true_best_and_its_standard_error_is_right():
    """Each replicate is a parabola with a random centre, so the best is the mean of the centres."""
    rng, problem = np.random.default_rng(0), formula(None).problem
    (span,) = problem.spans
    truth, covered, errors = span.value(np.array(10.3)), [], []
    for searched, fresh in rng.normal(10.3, 0.5, (200, 2, 50)):
        landscape = Formula(problem, lambda x, centres=fresh: (x - centres[None]) ** 2)
        profile = trace_profile(landscape, searched.mean(keepdims=True), 0)
        covered.append(profile.low <= truth <= profile.high < 3 * truth)
        errors.append(spread_of_best(profile))
    assert np.mean(covered) >= 0.95
    assert np.mean(errors) == pytest.approx(truth * span.spacing * 0.5 / 50**0.5, rel=0.15)
