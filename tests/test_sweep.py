"""The sweep layer: grids, summaries, memory and devices."""

import json
import math
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from commands import assert_same_bits
from hypothesis import given
from hypothesis import strategies as st
from sweep_models import CELLS, KEYS, NOISE, computed, noise

import geopool
from geopool.models.contract import Agreement
from geopool.models.simple import simple_model
from geopool.sweeps import capacity
from geopool.sweeps.config import resolve
from geopool.sweeps.manifest import Shard
from geopool.sweeps.plan import Plan
from geopool.sweeps.run import first_done, workers_for
from geopool.sweeps.store import Store
from geopool.sweeps.study import Sweep


def altered(change):
    """The noise model, with the fields that `change` gives in each of its kernels."""

    def build(job):
        kernel = NOISE.build(job)
        return replace(kernel, **change(kernel))

    return KEYS | {"model": replace(NOISE, build=build)}


@pytest.mark.parametrize("lanes", [1, 2, 7, 16, 50, 1000])
def test_every_run_lands_in_its_cell(lanes):
    ds = geopool.sweep(**KEYS, lanes=lanes, seed=3)
    expected = noise(ds.x, ds.y, ds["size"], ds.run, 3).transpose(*ds.value.dims)
    assert ds.value.dims == ("size", "x", "y", "run")
    np.testing.assert_allclose(ds.value, expected, rtol=1e-14)
    np.testing.assert_allclose(ds.value_mean, expected.mean("run"), rtol=1e-14)
    np.testing.assert_allclose(ds.value_sem, expected.std("run", ddof=1) / 10**0.5, rtol=1e-10)
    np.testing.assert_allclose(ds.steps.sel(size=3, step=2), expected.sel(size=3) + 2, rtol=1e-14)
    assert ds.steps_mean.sel(size=2, step=2).isnull().all()
    assert ds.value_mean.attrs["better"] == "low"


@given(*[st.integers(1, 9)] * 3, st.integers(1, 99), st.integers(1, 7), st.booleans())
def test_shards_share_out_every_run_once(xs, ys, runs, lanes, shards, keep):
    keys = {"x": range(xs), "y": range(ys), "runs": runs, "lanes": lanes, "keep_runs": keep}
    manifest = Plan(resolve(KEYS | keys), "cpu").manifest()
    seen, store = np.zeros((2, xs, ys, runs), int), Store(manifest)
    for number in range(1, shards + 1):
        units = list(store.missing(Shard(number, shards)))
        assert bool(units) == (number in store.busy_shards(shards))
        for job, points, some, shape in units:
            x, y = (points[name].astype(int) for name in "xy")
            seen[[*manifest.job].index(job), x, y, some.start : some.stop] += 1
            assert (x + y).size <= shape[0] and len(some) <= shape[1] <= lanes // shape[0]
    assert (seen == 1).all()


@pytest.mark.parametrize("keep_runs", [True, False])
@pytest.mark.parametrize("checkpoint", [True, False])
@pytest.mark.parametrize("axes", [{}, {"size": 2, "x": 0.5, "y": 1}, {"lanes": 1000}])
def test_a_file_holds_what_memory_does(tmp_path, keep_runs, checkpoint, axes):
    keys = KEYS | axes | {"keep_runs": keep_runs}
    expected = geopool.sweep(**keys)
    found = geopool.sweep(**keys, checkpoint=checkpoint, out=tmp_path / "a b é%.nc")
    xr.testing.assert_identical(found, expected)
    assert_same_bits(tmp_path / "a b é%.nc", expected)
    assert [path.name for path in tmp_path.iterdir()] == ["a b é%.nc"]


def test_summaries_alone_are_those_of_the_runs():
    whole, summarised = (geopool.sweep(**KEYS, keep_runs=keep) for keep in (True, False))
    assert "run" not in summarised.dims
    assert summarised.attrs["runs"] == 10
    xr.testing.assert_allclose(summarised, whole.drop_dims("run"), rtol=1e-10)


def test_one_run_has_a_mean_and_no_standard_error():
    ds = geopool.sweep(**KEYS | {"runs": 1})
    np.testing.assert_array_equal(ds.value_mean, ds.value.isel(run=0))
    assert ds.value_sem.isnull().all()


def test_a_deterministic_model_has_no_runs(tmp_path):
    @simple_model
    def power(x=1.0, n=2):
        return {"power": x**n}

    for n in (3, [2, 3]):
        ds = geopool.sweep(model=power, x=2, n=n, out=tmp_path / "a.nc", overwrite=True)
        assert list(ds.data_vars) == ["power"]
        np.testing.assert_array_equal(ds.power, np.power(2, n))


def test_the_recorded_config_makes_the_result_again():
    keys = KEYS | {"x": "0..1:0.0005", "runs": 2, "lanes": 10_000, "keep_runs": False}
    ds = geopool.sweep(**keys)
    recipe = json.loads(ds.attrs["config"])
    assert recipe["x"] == "0..1:0.0005"
    xr.testing.assert_identical(geopool.sweep(**recipe | {"model": NOISE}), ds)


@pytest.mark.parametrize("keep_runs", [True, False])
@pytest.mark.thorough
def test_memory_does_not_grow_with_the_result(tmp_path, monkeypatch, keep_runs):
    monkeypatch.setattr("geopool.sweeps.destination.LOAD_BYTES", 0)
    monkeypatch.setattr("geopool.sweeps.run.cores", lambda: 2)
    monkeypatch.setattr("geopool.sweeps.assemble.VALUES", 2**17)
    keys = {"model": NOISE, "x": "1..1000", "y": "1..500", "runs": 2, "lanes": 4096}
    geopool.sweep(**KEYS, out=tmp_path / "imports.nc").close()
    tracemalloc.start()
    try:
        ds = geopool.sweep(**keys, keep_runs=keep_runs, out=tmp_path / "big.nc")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    with ds:
        assert peak < ds.nbytes / 5
        expected = noise(1000, 500, 2, np.arange(2)).mean()
        assert ds.value_mean[-1, -1] == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize(
    "error", [MemoryError(), jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")]
)
def test_batches_shrink_when_memory_runs_out(error):
    tried = []

    def cramped(kernel):
        def compute(batch):
            tried.append(batch.live.size)
            if batch.live.size > 5:
                raise error
            return kernel.compute(batch)

        def check(batch):
            compute(batch)
            return Agreement(batch.live.size, 0, 0.0, True, "")

        return {"compute": compute, "check": check}

    found = geopool.sweep(**altered(cramped), lanes=50)
    xr.testing.assert_allclose(found, geopool.sweep(**KEYS, lanes=50), rtol=1e-14)
    assert max(tried) == 45
    assert tried[-1] == 4


def test_memory_running_out_on_one_run_is_an_error():
    def compute(batch):
        raise MemoryError

    with pytest.raises(geopool.GeopoolError, match="out of memory on a single run"):
        geopool.sweep(**altered(lambda _: {"compute": compute}))


def test_batches_follow_the_memory_of_the_device(monkeypatch):
    expected = geopool.sweep(**KEYS)
    monkeypatch.setattr(capacity, "host_memory", lambda: 2**21)
    computed.clear()
    found = geopool.sweep(**altered(lambda _: {"lane_bytes": 2**18}))
    assert max(computed) <= 4
    xr.testing.assert_allclose(found, expected, rtol=1e-14)


def test_each_gpu_gets_its_share_of_the_smallests_memory():
    cards = [
        SimpleNamespace(platform="gpu", memory_stats=lambda size=size: {"bytes_limit": size})
        for size in (48 * 2**30, 12 * 2**30)
    ]
    assert capacity.fitting(1, workers_for(cards)) == (cards * 2, 4 * 2**30)
    assert capacity.fitting(2**33, workers_for(cards)) == (cards, 2**33)


def test_programs_are_forgotten_as_memory_grows(monkeypatch):
    cleared = []
    monkeypatch.setattr("geopool.sweeps.run.PROGRAM_BYTES", -(2**40))
    monkeypatch.setattr(jax, "clear_caches", lambda: cleared.append(True))
    geopool.sweep(**KEYS | {"size": [1, 2, 3]})
    assert len(cleared) >= 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"x": "1..1e5", "y": "1..1e5"}, "units of work, but the limit is 5,000,000"),
        ({"size": 1, "x": 1, "y": 1, "runs": 10**8, "lanes": 10**5}, "set keep_runs=false"),
        ({"size": 10**4, "x": "1..1e4", "y": "1..1e3", "lanes": 10**5}, "TB of memory.*give out"),
        ({"shard": "1/2"}, "shard needs out"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_work(keys, message):
    computed.clear()
    with pytest.raises(geopool.InputError, match=message):
        geopool.sweep(**KEYS | keys)
    assert not computed


def test_a_run_too_large_for_memory_is_refused():
    with pytest.raises(geopool.InputError, match=r"one run needs 1\.0 PB of memory"):
        geopool.sweep(**altered(lambda _: {"lane_bytes": 10**15}))


def test_a_result_too_large_for_the_disk_is_refused(tmp_path, monkeypatch):
    usage = capacity.shutil.disk_usage(tmp_path)._replace(free=10_000)
    monkeypatch.setattr(capacity.shutil, "disk_usage", lambda _: usage)
    with pytest.raises(geopool.InputError, match=r"of disk, but 10\.0 kB is free"):
        geopool.sweep(**KEYS, out=tmp_path / "new" / "a.nc")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("keep_runs", [True, False])
def test_a_dry_run_foretells_the_disk_and_writes_nothing(tmp_path, keep_runs):
    keys = KEYS | {"runs": 4000, "lanes": 4000, "keep_runs": keep_runs, "out": tmp_path / "a.nc"}
    keys |= {"size": 3, "y": "1..6"}
    found = geopool.sweep(**keys, dry_run=True)
    assert not any(tmp_path.iterdir())
    assert found.runs == CELLS * 4000
    assert found.seconds > 0
    geopool.sweep(**keys, shard="1/1")
    saved = sum(path.stat().st_size for path in tmp_path.glob("*/*.log"))
    assert math.isclose(found.checkpoint_bytes, saved, rel_tol=0.05)
    assert found.result_bytes == sum(x.nbytes for x in geopool.sweep(**keys).data_vars.values())


def test_nothing_is_kept_of_a_sweep_that_fails_its_check(tmp_path):
    verdicts = [False]

    def check(batch):
        return Agreement(8, 8, 1.0, verdicts[0], "the truth")

    keys = altered(lambda _: {"check": check}) | {"out": tmp_path / "a.nc"}
    with pytest.raises(geopool.GeopoolError, match="8 of 8 runs differ from the truth"):
        geopool.sweep(**keys)
    assert not keys["out"].exists()
    verdicts[0] = True
    computed.clear()
    ds = geopool.sweep(**keys)
    assert sum(computed) == CELLS * 10
    assert [x["method"] for x in json.loads(ds.attrs["self_check"])] == ["the truth"]


def test_a_draw_does_not_depend_on_the_grid():
    @simple_model
    def draw(key, x=0.0):
        return {"value": x + jnp.sum(jax.random.uniform(key, (3,)))}

    small, large = (geopool.sweep(model=draw, x=x, runs=n) for x, n in [([1], 3), ("0..99", 90)])
    xr.testing.assert_allclose(small.value, large.value.sel(x=[1], run=[0, 1, 2]), rtol=1e-14)


def test_a_signal_that_lands_on_a_worker_is_heard_before_its_task_ends():
    heard = threading.Event()

    def task(_):
        time.sleep(0.1)
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
        return heard.wait(30)

    before = signal.signal(signal.SIGUSR1, lambda *_: heard.set())
    try:
        sweep = Sweep(resolve(KEYS))
        with sweep.runner() as runner:
            assert first_done([runner.submit(task, Store(sweep.manifest).samples()[0])]).result()
    finally:
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.thorough
def test_every_device_gets_work():
    program = """
import threading
import jax
jax.config.update("jax_num_cpu_devices", 3)
import jax.numpy as jnp, numpy as np, geopool
from geopool.models import Kernel, Model, Output
together, first = threading.Barrier(3, timeout=60), iter(range(3))

def compute(batch):
    if next(first, None) is not None:
        together.wait()
    runs = jax.jit(jnp.square)(batch.runs)[None]
    return {"square": runs, "device_id": np.full(runs.shape, runs.device.id)}

outputs = {"square": Output(""), "device_id": Output("")}
model = Model("where", "", (), lambda job: Kernel(compute, outputs, random=True, lanes=2))
ds = geopool.sweep(model=model, runs=40, device="cpu")
assert (ds.square == ds.run**2).all()
print(np.unique(ds.device_id).tolist())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.strip() == "[0.0, 1.0, 2.0]", done.stderr
