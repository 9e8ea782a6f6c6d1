"""The engine's shortcuts, each against the plain way."""

import jax
import jax.numpy as jnp
import numpy as np
import plain_loop
import pytest
from jax.extend.random import threefry2x32_p
from jobs import as_on

import geopool
from geopool import platforms, runtime
from geopool.models.community import measures
from geopool.models.community.engine import evidence, schedule, tiers

pytestmark = pytest.mark.usefixtures("unchecked")

ENDS = [5, 10, 15, 20, 26, 34, 45, 60, 80, 105, 130, 155, 165]
"""The rounds at which a core's stretches end."""


@pytest.fixture(scope="module")
def drifting():
    """Flips on which ever more agents part from the crowd, and the plain loop's scores on them."""
    rounds, agents = ENDS[-1], 370
    flips = (np.random.default_rng(0).random((rounds, agents)) < 0.3).astype(int)
    sizes = [1, *tiers.CAPACITIES, agents]
    for start, end, size in zip([0, *ENDS], ENDS, sizes, strict=False):
        flips[start:end, size:] = flips[start:end, :1]
    prior = np.full(11, 1 / 11)
    people = [plain_loop.Agent(prior, "expl_last", 0.1, epsilon=0.004) for _ in range(agents)]
    _, after, _ = plain_loop.play(people, flips[:, None], plain_loop.coin(), every=4)
    return flips, plain_loop.brier(after, 3).astype(float)


@pytest.mark.parametrize(
    ("platform", "precision", "error"),
    [("cpu", "float32", 1e-4), ("cpu", "float64", 1e-10), ("gpu", "float32", 1e-4)],
)
@pytest.mark.thorough
def test_a_run_is_promoted_through_every_capacity(
    drifting, platform, precision, error, monkeypatch
):
    (flips, expected), kept, call = drifting, set(), runtime.Program.__call__

    def watched(program, *arguments):
        result = call(program, *arguments)
        if program.function is schedule._play_tier:
            structure, level, *_, stretch, _, waiting = arguments
            if waiting and result.turn[0] // len(structure.tiers) > stretch.start:
                kept.add(structure.tiers[level].capacity)
        return result

    monkeypatch.setattr(runtime.Program, "__call__", watched)
    monkeypatch.setattr(tiers, "WORTH_GROUPING", 0)
    if (platform, precision) != ("cpu", "float32"):
        # The code differs only between short sums, unrolled loops and the rest.
        monkeypatch.setattr(tiers, "CAPACITIES", {3: 1, 24: 1, 36: 1})
    keys = {"bias": 0.3, "update": "expl_last", "c": 0.1, "epsilon": 0.004, "pool_every": 4}
    ds = as_on(platform, flips=flips, precision=precision, record_every=1, **keys)
    np.testing.assert_allclose(ds.brier_by_round[0], expected, rtol=error)
    assert kept == {*tiers.CAPACITIES, None}


@pytest.mark.thorough
def test_cells_in_bunches_are_the_cells_alone():
    """Eleven cells of a run share its graph, in a full bunch and a partly empty one."""
    keys = {"network": "small_world", "agents": 90, "rounds": 12, "runs": 5, "precision": "float64"}
    together = geopool.sweep(**keys, c="0.1..1.1:0.1")
    alone = geopool.sweep(**keys, c=[0.1, 0.8, 1.1])
    np.testing.assert_allclose(together.brier.sel(c=alone.c), alone.brier, rtol=1e-10)


@pytest.mark.thorough
def test_a_tree_finds_the_same_camps(monkeypatch):
    keys = {"agents": 40, "rounds": 6, "runs": 3, "prior": "random", "camp_width": [0.3, 0.8]}
    keys |= {"kinds": ["a", "b"], "measures": "camps", "record_every": 2, "epsilon": 0.2}
    by_founder = geopool.sweep(**keys).camps_by_round_kind
    assert 1 < by_founder.min() < by_founder.max()
    monkeypatch.setattr(measures, "MANY", 10)
    monkeypatch.setattr(measures.lax, "while_loop", None)
    jax.clear_caches()
    np.testing.assert_array_equal(geopool.sweep(**keys).camps_by_round_kind, by_founder)


def test_jobs_that_see_alike_share_the_program_of_their_evidence(monkeypatch):
    sights, call = set(), runtime.Program.__call__

    def watched(program, *arguments):
        if program.function is evidence.observe:
            sights.add(arguments[0])
        return call(program, *arguments)

    monkeypatch.setattr(runtime.Program, "__call__", watched)
    geopool.sweep(agents=2, rounds=3, runs=2, epsilon=0, update=["bayes", "scaled"])
    assert len(sights) == 1


def test_random_words_are_those_of_jaxs_threefry():
    words = np.random.default_rng(0).integers(2**32, size=(4, 100), dtype=np.uint32)
    found = runtime.jit(runtime.hashed, "cpu")(words[:2], *words[2:])
    np.testing.assert_array_equal(found, threefry2x32_p.bind(*words))


def test_the_short_exponential_is_as_good_as_its_argument():
    x = -np.geomspace(1e-8, 87, 100_000, dtype=np.float32)
    exp = runtime.jit(platforms.exp_of_negative, "cpu")
    assert (abs(exp(x) / np.exp(x.astype(float)) - 1) < 2.5e-7 + 1e-7 * -x).all()
    np.testing.assert_array_equal(exp(np.float32([0, -200, -np.inf, np.nan])), [1, 0, 0, np.nan])
    slope = runtime.jit(jax.vmap(jax.grad(platforms.exp_of_negative)), "cpu")
    np.testing.assert_allclose(slope(np.float32([-1, -np.inf])), [np.exp(-1), 0], rtol=1e-6)


@pytest.mark.parametrize("length", [1, 16, 17, 50, 257, 1000, 5000])
def test_long_sums_lose_no_term(length):
    values = np.random.default_rng(0).integers(1000, size=(length, 3), dtype=np.int32)
    np.testing.assert_array_equal(runtime.jit(platforms.total, "cpu")(values), values.sum(axis=0))


def test_a_compiler_option_that_has_been_renamed_is_left_out(monkeypatch):
    monkeypatch.setitem(runtime.OPTIONS, "xla_cpu_no_such_option", True)
    assert runtime.jit(lambda x: jnp.square(x), "cpu")(3) == 9
    assert runtime._understood(*runtime.OPTIONS.items()) == tuple(runtime.OPTIONS.items())[:-1]
