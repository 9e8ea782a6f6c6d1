"""Resuming, sharding and merging, in one process."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from commands import assert_same_bits
from sweep_models import CELLS, KEYS, NOISE, computed, noise

import geopool
from geopool.sweeps import checkpoint, destination
from geopool.sweeps.assemble import write_sweep
from geopool.sweeps.config import resolve
from geopool.sweeps.study import Sweep

TOTAL = CELLS * 10


@pytest.fixture
def out(tmp_path):
    return tmp_path / "a.nc"


def merge(out):
    destination.merge(out, lambda _: write_sweep)


def work_of(**keys):
    """The runs that a sweep computes."""
    computed.clear()
    geopool.sweep(**KEYS | keys)
    return sum(computed)


def interrupt(out, after, **keys):
    """Stop a sweep once it has done so many runs, and say how many it had done."""
    sweep = Sweep(resolve(KEYS | keys))
    sweep.aim(out)

    def progress(done, _total):
        if done >= after:
            raise InterruptedError(done)

    with pytest.raises(InterruptedError) as stopped:
        sweep.run(progress)
    assert not out.exists() or xr.load_dataset(out).attrs["runs"] < sweep.manifest.runs
    return stopped.value.args[0]


def logs(out):
    return sorted(out.parent.glob("*.checkpoint/*.log"))


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


@pytest.fixture(autouse=True)
def _no_stragglers(monkeypatch):
    """Units that an interruption leaves under way must not be counted as the next sweep's."""
    monkeypatch.setattr("geopool.sweeps.run.AHEAD", 0)


@pytest.mark.parametrize("keep_runs", [True, False])
@pytest.mark.parametrize("checkpoint", [True, False])
def test_a_sweep_resumes_where_it_stopped(out, keep_runs, checkpoint):
    interrupt(out, 50, keep_runs=keep_runs)
    done = interrupt(out, 170, keep_runs=keep_runs)
    assert len(logs(out)) == 2
    assert work_of(out=out, keep_runs=keep_runs, checkpoint=checkpoint) == TOTAL - done
    assert_same_bits(out, geopool.sweep(**KEYS, keep_runs=keep_runs))
    assert list(out.parent.iterdir()) == [out]


def test_a_finished_sweep_is_computed_again_only_if_asked(out):
    assert work_of(out=out) == TOTAL
    assert work_of(out=out) == 0
    assert work_of(out=out, overwrite=True) == TOTAL


@pytest.mark.parametrize("keep_runs", [True, False])
@pytest.mark.parametrize("first", [1, 7])
@pytest.mark.parametrize("more", [{}, {"overwrite": True}, {"checkpoint": False}])
def test_more_runs_build_on_a_result(out, keep_runs, first, more):
    keys = {"keep_runs": keep_runs, "lanes": 64}
    work_of(**keys, out=out, runs=first)
    assert work_of(**keys, **more, out=out, runs=23) == CELLS * (23 - first)
    expected = geopool.sweep(**KEYS | keys | {"runs": 23})
    xr.testing.assert_allclose(xr.load_dataset(out), expected, rtol=1e-10)


@pytest.mark.parametrize("keep_runs", [True, False])
def test_more_runs_build_on_a_checkpoint(out, keep_runs):
    keys = {"keep_runs": keep_runs, "lanes": 40}
    done = interrupt(out, 20, **keys, runs=3)
    assert work_of(**keys, out=out, runs=23) == CELLS * 23 - done
    expected = geopool.sweep(**KEYS | keys | {"runs": 23})
    xr.testing.assert_allclose(xr.load_dataset(out), expected, rtol=1e-10)


def test_fewer_runs_lose_none_of_a_checkpoint(out):
    done = interrupt(out, 100)
    first = work_of(out=out, runs=2)
    assert first + work_of(out=out) == TOTAL - done
    assert list(out.parent.iterdir()) == [out]


def test_a_sweep_begun_for_a_gpu_ends_on_cores(out):
    keys = KEYS | {"size": 2**17, "x": [0, 1], "y": [1, 2, 3], "runs": 8, "lanes": 48}
    begun = Sweep(resolve(keys | {"keep_runs": False}), "gpu")
    begun.aim(out).begin(1)
    assert begun.manifest.jobs[0].lanes > Sweep(begun.config).manifest.jobs[0].lanes
    ds = geopool.sweep(**keys, keep_runs=False, out=out)
    np.testing.assert_allclose(ds.value_mean[1, 2], noise(1, 3, 2**17, np.arange(8)).mean())
    assert ds.attrs["platform"] == "cpu"


OTHERS = {
    "seed": {"seed": 1},
    "y": {"y": [1, 2, 6]},
    "precision": {"precision": "float32"},
    "keep_runs": {"keep_runs": False},
    "model version": {"model": replace(NOISE, version=2)},
    "the code": {"model": replace(NOISE, build=lambda j: replace(NOISE.build(j), variant="new"))},
}


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize("name", OTHERS)
def test_another_sweep_is_neither_mixed_in_nor_lost(out, name, finished):
    work_of(out=out) if finished else interrupt(out, 100)
    before = {path: path.read_bytes() for path in out.parent.rglob("*") if path.is_file()}
    with pytest.raises(geopool.InputError, match=f"differs in {name}.*overwrite=true"):
        work_of(**OTHERS[name], out=out)
    assert before == {path: path.read_bytes() for path in out.parent.rglob("*") if path.is_file()}
    assert work_of(**OTHERS[name], out=out, overwrite=True) == TOTAL
    assert_same_bits(out, geopool.sweep(**KEYS | OTHERS[name]))
    assert list(out.parent.iterdir()) == [out]


def test_an_edited_model_file_is_another_sweep(out):
    source = Path(shutil.copy(Path(__file__).with_name("sweep_models.py"), out.parent))
    interrupt(out, 100, model=f"{source}:NOISE")
    source.write_text(source.read_text().replace("1000 +", "2000 +"))
    with pytest.raises(geopool.InputError, match="differs in the code of a rule or model"):
        work_of(model=f"{source}:NOISE", out=out)


def test_a_log_copied_from_another_sweep_is_ignored(out, tmp_path):
    other = tmp_path / "other" / "a.nc"
    interrupt(other, 200, seed=1)
    done = interrupt(out, 30)
    with logs(out)[0].open("ab") as log:
        log.write(logs(other)[0].read_bytes())
    assert work_of(out=out) == TOTAL - done
    assert_same_bits(out, geopool.sweep(**KEYS))


def test_what_else_is_at_out_is_not_replaced(out):
    ds = geopool.sweep(**KEYS)
    for write, what in [
        (lambda: out.write_text("my notes"), "not a readable result"),
        (lambda: xr.Dataset({"a": 1}).to_netcdf(out), "not a readable result"),
        (lambda: ds.isel(x=[0, 1]).to_netcdf(out), "an edited copy"),
        (lambda: geopool.sweep(**KEYS | {"runs": 11}).to_netcdf(out), r"more runs \(11\)"),
    ]:
        write()
        before = out.read_bytes()
        with pytest.raises(geopool.InputError, match=what):
            work_of(out=out)
        assert out.read_bytes() == before


def test_a_file_that_appears_meanwhile_is_not_replaced(out):
    sweep = Sweep(resolve(KEYS))
    sweep.aim(out)
    with pytest.raises(geopool.InputError, match="not a readable result"):
        sweep.run(lambda *_: out.write_text("my notes"))
    assert out.read_text() == "my notes"
    assert work_of(out=out, overwrite=True) == 0


def test_no_change_to_a_record_goes_unnoticed(tmp_path):
    parts = [checkpoint.encode({"n": n}, np.arange(3.0) + n) for n in range(3)]
    path, whole = tmp_path / "log", b"".join(parts)

    def readable():
        found = [(header["n"], place) for header, place in checkpoint.scan(path) if place.intact()]
        assert all(place.arrays()[0].tolist() == [n, n + 1, n + 2] for n, place in found)
        return [n for n, _ in found]

    for at in range(len(parts[0]), 2 * len(parts[0])):
        path.write_bytes(whole[:at])
        assert readable() == [0]
        path.write_bytes(whole)
        flip(path, at)
        assert readable() == [0, 2]


@pytest.mark.parametrize("damage", ["truncate", "flip", "manifest", "no manifest"])
def test_a_damaged_chunk_is_computed_again(out, damage):
    geopool.sweep(**KEYS, out=out, shard="1/1")
    (log,) = logs(out)
    if damage == "truncate":
        log.write_bytes(log.read_bytes()[:-9])
    elif damage == "flip":
        flip(log, log.stat().st_size // 2)
    elif damage == "manifest":
        flip(log.with_name("manifest"), -3)
    else:
        log.with_name("manifest").unlink()
    with pytest.raises(geopool.GeopoolError, match=r"unfinished|damaged"):
        merge(out)
    assert work_of(out=out) == (0 if "manifest" in damage else 15)
    assert_same_bits(out, geopool.sweep(**KEYS))


@pytest.mark.parametrize("damage", [lambda log: flip(log, -3), Path.unlink])
def test_a_chunk_damaged_during_the_sweep_is_computed_again(out, damage):
    sweep = Sweep(resolve(KEYS))
    sweep.aim(out)
    once = [damage]
    sweep.run(lambda done, _: done == 60 and once and once.pop()(logs(out)[0]))
    assert not once
    assert_same_bits(out, geopool.sweep(**KEYS))


@pytest.mark.parametrize("keep_runs", [True, False])
def test_shards_merge_into_the_very_same_result(out, keep_runs):
    keys = {"out": out, "keep_runs": keep_runs}
    work = work_of(**keys, shard="3/4")
    with pytest.raises(geopool.GeopoolError, match="shards 1, 2, 4 of 4 are missing"):
        merge(out)
    work += work_of(**keys, shard="1/4") + work_of(**keys, shard="4/4")
    with pytest.raises(geopool.GeopoolError, match="shard 2/4 is missing"):
        merge(out)
    with pytest.raises(geopool.InputError, match="is not finished"):
        geopool.open_result(out)
    assert work + work_of(**keys, shard="2/4") == TOTAL
    assert work_of(**keys, shard="2/4") == 0
    merge(out)
    assert_same_bits(out, geopool.sweep(**KEYS, keep_runs=keep_runs))
    assert work_of(**keys, shard="2/4") == 0
    merge(out)
    assert list(out.parent.iterdir()) == [out]


def test_merge_names_the_shard_of_a_damaged_chunk(out):
    work_of(out=out, shard="2/2")
    flip(logs(out)[0], -3)
    work_of(out=out, shard="1/2")
    with pytest.raises(geopool.GeopoolError, match="shard 2/2 is missing, unfinished or damaged"):
        merge(out)
    assert work_of(out=out, shard="2/2") == 15
    merge(out)
    assert_same_bits(out, geopool.sweep(**KEYS))


def test_the_number_of_shards_may_change(out):
    work = work_of(out=out, shard="1/3") + sum(work_of(out=out, shard=f"{n}/2") for n in (1, 2))
    merge(out)
    assert work == TOTAL
    assert_same_bits(out, geopool.sweep(**KEYS))


def test_more_shards_than_units(out):
    keys = {"out": out, "lanes": 1000}
    assert [work_of(**keys, shard=f"{n}/3") for n in (1, 2)] == [TOTAL / 2] * 2
    with pytest.raises(geopool.GeopoolError, match="shard 3/3 is missing"):
        merge(out)
    assert work_of(**keys, shard="3/3") == 0
    merge(out)
    assert_same_bits(out, geopool.sweep(**KEYS, lanes=1000))


def test_shards_that_may_overwrite_leave_the_old_result_until_the_merge(out):
    old = geopool.sweep(**KEYS, seed=1, out=out)
    for n in (1, 2):
        work_of(out=out, shard=f"{n}/2", overwrite=True)
    assert_same_bits(out, old)
    merge(out)
    assert_same_bits(out, geopool.sweep(**KEYS))


def test_a_long_sweep_makes_few_files(out):
    work_of(out=out, shard="1/1", runs=50, lanes=1)
    assert len(list(out.parent.glob("*/*"))) == 2


@pytest.mark.usefixtures("unchecked")
def test_the_community_resumes_bit_for_bit(out, monkeypatch):
    monkeypatch.undo()
    keys = {"agents": 5, "rounds": 20, "bias": [0.1, 0.3, 0.5], "c": [0, 0.5], "epsilon": "0..2"}
    for n in (2, 1):
        geopool.sweep(**keys, runs=4, out=out, shard=f"{n}/2")
    merge(out)
    assert_same_bits(out, geopool.sweep(**keys, runs=4))
