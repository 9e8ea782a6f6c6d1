"""Sweeps in other processes that are killed, interrupted, crowded or short of disk."""

import random
import signal
import time

import psutil
import pytest
import xarray as xr
from commands import assert_same_bits, finish, start, wait_for
from sweep_models import CELLS, KEYS, REFERENCE, WORDS

import geopool
from geopool.slurm.status import status

RUNS = 200


@pytest.fixture(scope="module")
def expected():
    return geopool.sweep(**KEYS | {"runs": RUNS})


@pytest.fixture
def out(tmp_path):
    return tmp_path / "a.nc"


def sweep(out, *words, **options):
    return start("sweep", *WORDS, f"runs={RUNS}", f"out={out}", *words, **options)


def resumed(out, **keys):
    geopool.sweep(**KEYS | {"model": REFERENCE, "runs": RUNS}, out=out, **keys)
    return out


def saved(out):
    return sum(path.stat().st_size for path in out.parent.glob("*.checkpoint/*.log"))


def held_at(run, out):
    """The variables that make a sweep wait for ever on reaching a run."""
    return {"NOISE_GATED": run, "NOISE_GATE": out.with_name("never")}


def test_sigkill_at_random_moments(out, expected):
    rng, done = random.Random(0), 0
    for _ in range(4):
        before = saved(out)
        process = sweep(out, NOISE_DELAY=0.002, **held_at(RUNS - 1, out))
        wait_for(lambda: saved(out) > before + 2000 or done > CELLS * RUNS / 3)  # noqa: B023
        time.sleep(rng.uniform(0, 0.03))
        assert not psutil.Process(process.pid).children()
        process.kill()
        finish(process)
        assert not out.exists()
        assert status(out).done >= max(done, 1)
        done = status(out).done
    assert_same_bits(resumed(out), expected)
    assert list(out.parent.iterdir()) == [out]


def test_sigkill_halfway_through_a_chunk(out, expected):
    code = """
import itertools, os
from geopool.sweeps import checkpoint, destination
add, count = checkpoint.Log.add, itertools.count()
def dying(log, piece):
    add(log, piece)
    if next(count) == 7:
        os.truncate(log.path, log.path.stat().st_size - 100)
        os.kill(os.getpid(), 9)
checkpoint.Log.add = dying
"""
    assert finish(sweep(out, code=code))[0] == -signal.SIGKILL
    assert status(out).done == 7 * 15
    assert status(out).shards[1].state == "stopped"
    assert_same_bits(resumed(out), expected)


@pytest.mark.parametrize(
    "moment",
    ["checkpoint.Place.arrays, 150", "results.os.fsync, 0", "destination.Destination.clear, 0"],
)
def test_sigkill_during_the_merge(out, expected, moment):
    name, calls = moment.split(", ")
    code = f"""
import itertools, os
from geopool import results
from geopool.sweeps import checkpoint, destination
plain, count = {name}, itertools.count()
{name} = lambda *x: os.kill(os.getpid(), 9) if next(count) == {calls} else plain(*x)
"""
    resumed(out, shard="1/1")
    assert finish(start("merge", out, code=code))[0] == -signal.SIGKILL
    assert out.exists() == ("clear" in name)
    assert_same_bits(resumed(out), expected)
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize(
    ("number", "word"), [(signal.SIGINT, "interrupted"), (signal.SIGTERM, "terminated")]
)
def test_a_signal_does_not_wait_for_the_workers(out, expected, number, word):
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = sweep(out, code=code, **held_at(21, out))
    try:
        wait_for(lambda: saved(out) and status(out).done == 21 * CELLS, pause=0.05)
        assert status(out).shards[1].state == "running"
        assert status(out).seconds_left > 0
    finally:
        process.send_signal(number)
    code, errors = finish(process)
    assert code == 128 + number
    assert errors.endswith(f"geopool: {word}. Give the same command again to resume.\n")
    assert status(out).done == 21 * CELLS
    assert_same_bits(resumed(out), expected)


def full_disk(size):
    """Code after which any write past so many bytes of a file fails, as on a full disk."""
    return f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"


def test_a_full_disk_during_the_sweep(out, expected):
    code, errors = finish(sweep(out, code=full_disk(50_000)))
    assert code == 1
    assert errors.splitlines()[-1].startswith("geopool: cannot write")
    assert not out.exists()
    assert status(out).done > 0
    assert_same_bits(resumed(out), expected)


@pytest.mark.parametrize("size", [4000, 100_000])
def test_a_full_disk_during_the_merge_spares_the_old_result(out, expected, size):
    old = geopool.sweep(**KEYS, seed=1, out=out)
    resumed(out, shard="1/1", overwrite=True)
    code, errors = finish(start("merge", out, code=full_disk(size)))
    assert code == 1
    assert errors.startswith(f"geopool: cannot write {out}")
    assert errors.count("\n") == 1
    assert_same_bits(out, old)
    assert not list(out.parent.glob(".*"))
    assert_same_bits(resumed(out), expected)


def test_a_result_held_open_by_a_reader(out, expected):
    geopool.sweep(**KEYS | {"model": REFERENCE}, out=out)
    with xr.open_dataset(out) as reading:
        assert finish(sweep(out))[0] == 0
        xr.testing.assert_equal(reading, geopool.sweep(**KEYS))
    assert_same_bits(out, expected)


@pytest.mark.thorough
def test_two_processes_on_one_sweep(out, expected, tmp_path_factory):
    gate = tmp_path_factory.mktemp("gate") / "open"
    both = [sweep(out, NOISE_GATED=100, NOISE_GATE=gate) for _ in range(2)]
    try:
        wait_for(lambda: len(list(out.parent.glob("*.checkpoint/*.log"))) == 2)
    finally:
        gate.touch()
    assert [finish(process)[0] for process in both] == [0, 0]
    assert_same_bits(out, expected)
    assert list(out.parent.iterdir()) == [out]
