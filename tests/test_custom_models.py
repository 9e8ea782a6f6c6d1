"""Users' own models, behind the same sweep."""

import random
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jobs import batch_of, job_of, kernel_of

import geopool
from geopool import InputError
from geopool.keys import Key, Number
from geopool.models import Output, find_model
from geopool.models.simple import simple_model

LEARNER = f"{Path(__file__).parents[1]}/examples/own_model.py:learner"


def test_a_random_model_from_a_file_has_runs_that_depend_on_the_seed_alone():
    ds = geopool.sweep(model=LEARNER, bias=[0.5, 0.9], runs=2000)
    expected = (20 * ds.bias * (1 - ds.bias) + (1 - 2 * ds.bias) ** 2) / 22**2
    assert (abs(ds.squared_error_mean - expected) < 4 * ds.squared_error_sem).all()
    fewer = geopool.sweep(model=LEARNER, bias=0.9, runs=5)
    np.testing.assert_allclose(fewer.estimate, ds.estimate.sel(bias=0.9)[:5])
    reseeded = geopool.sweep(model=LEARNER, bias=0.9, runs=5, seed=1)
    assert not np.allclose(fewer.estimate, reseeded.estimate)


def powers(base: float = 2, count=3, negate=False):
    return {"power": (-1 if negate else 1) * base ** jnp.arange(count)}


def test_cells_with_different_biases_are_no_rivals():
    ds = geopool.sweep(model=LEARNER, bias=[0.5, 0.9], strength=[1, 5], runs=500)
    best = geopool.best_cells(ds, "squared_error", better="low").best
    assert best.values.tolist() == [[False, True], [True, False]]


def test_choices_may_set_shapes_and_a_deterministic_model_has_no_runs():
    ds = geopool.sweep(model=powers, base=[0.5, 3], count=[2, 3], negate=True)
    assert ds.power.dims == ("count", "base", "power_0")
    np.testing.assert_allclose(ds.power.sel(base=3), [[-1, -3, np.nan], [-1, -3, -9]])


def test_keys_and_outputs_can_be_described():
    model = simple_model(
        powers,
        Key("base", 2, Number(0, 10), "the base", "number"),
        outputs={"power": Output("powers of the base", ("exponent",), better="high")},
        coords={"exponent": ["none", "one", "two"]},
    )
    power = geopool.sweep(model=model).power
    assert power.sel(exponent="two") == 4
    assert (power.long_name, power.better) == ("powers of the base", "high")
    with pytest.raises(InputError, match="base must be a number at least 0 and at most 10"):
        geopool.sweep(model=model, base=11)


def test_numbers_share_one_compilation(compilations):
    model = simple_model(lambda x=1.0: {"y": x**2})
    geopool.sweep(model=model, x="1..50")
    compilations.clear()
    assert geopool.sweep(model=model, x="51..100").y[-1] == 10_000
    assert not compilations


def test_an_edited_model_does_not_reuse_or_replace_the_old_result(tmp_path):
    path, out = tmp_path / "mine.py", tmp_path / "mine.nc"
    text = "def mine(x=1.0): return {'y': FACTOR * x}\nFACTOR = "
    path.write_text(text + "2")
    assert geopool.sweep(model=f"{path}:mine", out=out).y == 2
    path.write_text(text + "3")
    assert geopool.sweep(model=f"{path}:mine").y == 3
    with pytest.raises(InputError, match="overwrite"):
        geopool.sweep(model=f"{path}:mine", out=out)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: {"y": x}, "needs a default for x"),
        (lambda x=1.0: x, "must return a dict"),
        (lambda x=1.0: {"y": 1 if x > 0 else 0}, "failed under JAX"),
        (lambda x=1.0: {"x": x}, "that name is taken"),
        (lambda key: {"y": np.random.normal()}, "draws from np.random"),
        (lambda key: {"y": np.random.default_rng(0).normal()}, "draws from np.random"),
        (lambda: {"y": random.random() < 1e-9}, "draws from np.random or random"),
        (lambda seed=1.0: {"y": seed}, "name is taken: seed"),
    ],
)
def test_a_faulty_model_is_explained(function, message):
    with pytest.raises(InputError, match=message):
        geopool.sweep(model=function)


def test_a_costly_model_gets_small_units():
    def walk(key, steps=10):
        path = jax.lax.fori_loop(0, steps, lambda _, x: jnp.cos(x), jax.random.normal(key, (1000,)))
        return {"end": path.mean()}

    assert kernel_of(walk, steps=10).lanes >= 1024
    assert kernel_of(walk, steps=10**5).lanes <= 10


def test_slopes_are_exact_and_trusted_only_where_nothing_jumps():
    job = job_of(LEARNER, strength=[0.5, 3], tuned=("strength",), objective="squared_error")
    kernel = find_model(LEARNER).build(job)
    with jax.enable_x64(True):
        _, slope = kernel.slopes(batch_of(job), "strength")
        estimate = kernel.compute(batch_of(job))["estimate"][..., -1]
    expected = 2 * (estimate - 0.7) * (1 - 2 * estimate) / np.array([[21], [26]])
    np.testing.assert_allclose(slope, expected, rtol=1e-9)
    assert kernel.smooth
    assert not kernel_of(LEARNER, tuned=("bias",), objective="squared_error").smooth

    def several(x=1.0, y=1.0):
        def loop(step):
            return jax.lax.fori_loop(0, 3, lambda _, z: step(z * x), 1.0)

        jumps = {"floor": jnp.floor(x), "whole": 1.0 * x.astype(int), "late": loop(jnp.round)}
        return jumps | {"loop": loop(jnp.sin), "other": jnp.where(y > 0, x, -x)}

    names = ["floor", "whole", "late", "loop", "other"]
    smooth = [name for name in names if kernel_of(several, tuned=("x",), objective=name).smooth]
    assert smooth == ["loop", "other"]
