"""What can be known of the GPU path without a GPU: its plan runs on a core, and lowers for CUDA."""

import math
import re
import subprocess
import sys

import jax
import numpy as np
import pytest
import xarray as xr
from jobs import as_on

import geopool
from geopool import runtime
from geopool.devices import find_devices, running_on
from geopool.models.community.engine import schedule, tiers
from geopool.rules import rule
from geopool.sweeps.config import resolve
from geopool.sweeps.store import Store
from geopool.sweeps.study import Sweep

MIXED = {"kinds": [f"k{n}" for n in range(len(rule.update.rules))]}
MIXED |= {f"k{n}_update": name for n, name in enumerate(rule.update.rules)}

BRIEF = {"rounds": 7, "runs": 2}


@pytest.fixture
def programs(monkeypatch):
    """Each program that is run, with its static arguments, as it would be traced for a GPU."""
    traced, call = {}, runtime.Program.__call__

    def tracing(program, *arguments):
        if (key := (program.function, *arguments[: program.static])) not in traced:
            for_gpu = runtime.jit(program.function, "gpu", program.static, program.spent)
            traced[key] = for_gpu.jitted.trace(*arguments)
            text = traced[key].lower(lowering_platforms=("cuda",)).as_text()
            assert not re.search("callback|infeed|outfeed|stablehlo.(send|recv)", text)
        return call(program, *arguments)

    monkeypatch.setattr(runtime.Program, "__call__", tracing)
    return traced


def tiers_in(programs):
    return {key[1].tiers[key[2]]: x for key, x in programs.items() if key[0] is schedule._play_tier}


def first_unit(**keys):
    sweep = Sweep(resolve(keys), "gpu")
    return sweep, Store(sweep.manifest).samples()[0]


def test_no_round_of_a_sweep_waits_for_the_host(programs, grouping):
    as_on("gpu", agents=30, c=[0, 1], epsilon="0..2:0.5", **BRIEF)
    played = tiers_in(programs)
    assert len(played) == 3
    for traced in played.values():
        # The host is asked at each branch, and in each loop of unknown length: the one over blocks.
        assert str(traced.jaxpr).count("while[") == 1
        assert str(traced.jaxpr).count("cond[") == str(traced.jaxpr).count("branches_platforms=")


@pytest.mark.parametrize(
    "keys",
    [
        {**MIXED, "pool": "linear", "distance": "jensen_shannon", "precision": "float64"},
        {"pool": "harmonic", "distance": "hellinger", "network": "small_world", "agents": 200},
        {"pool": "multiplicative", "distance": "l2", "chances": "die", "record_every": 5}
        | {"measures": ["log_score", "rps", "gap", "speed", "wrong_consensus", "camps"]},
    ],
)
@pytest.mark.thorough
def test_every_rule_lowers(keys, programs, unchecked):
    as_on("gpu", **keys, **BRIEF)
    assert tiers_in(programs)


@pytest.mark.parametrize("experiment", ["testimony", "dialogue", "election", "bus"])
@pytest.mark.thorough
def test_the_primers_models_lower_and_agree(experiment, programs):
    found = as_on("gpu", experiment=experiment)
    assert programs
    xr.testing.assert_allclose(found, geopool.sweep(experiment=experiment), atol=1e-12)


@pytest.mark.parametrize(
    "keys",
    [
        {"model": "bandit", "mistrust": 2, "network": "small_world", "agents": 100},
        {"model": "bandit", "beliefs": "beta"},
        {"model": "opinions", "agents": 300},
    ],
)
def test_runs_that_stop_by_themselves_lower(keys, monkeypatch):
    def lower(program, *arguments):
        traced = program.jitted.trace(*arguments)
        assert not re.search("callback", traced.lower(lowering_platforms=("cuda",)).as_text())
        return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), traced.out_info)

    monkeypatch.setattr(runtime.Program, "__call__", lower)
    sweep, unit = first_unit(**keys, runs=2)
    with sweep.runner() as runner, running_on(find_devices("cpu")[0]):
        assert runner.compute(unit).arrays["rounds_taken"].shape == (1, 2)


@pytest.mark.thorough
def test_a_search_lowers(programs, unchecked):
    geopool.tune(agents=3, rounds=10, runs=11)
    assert "_with_slope" in {key[0].__name__ for key in programs}


@pytest.mark.parametrize(
    ("keys", "fewest"),
    [
        ({"experiment": "figure5"}, 69_300),
        ({"experiment": "figure5", "runs": 30_000}, 10**6),
        ({"experiment": "agreement", "runs": 10**5}, 10**5),
        ({"model": "bandit", "runs": 10**7}, 10**6),
        ({"experiment": "campaigners", "runs": 400}, 10**6),
        ({"model": "examples/own_model.py:learner", "runs": 10**6}, 10**5),
    ],
)
def test_batches_are_a_cards_size(keys, fewest):
    assert math.prod(first_unit(**keys)[1].shape) >= fewest


@pytest.mark.thorough
def test_blocks_follow_the_batch_and_the_measures(programs):
    keys = {"agents": 1000, "runs": 20, "c": 1, "epsilon": 2, "rounds": 10}
    sweep, unit = first_unit(**keys, measures="credences", record_every=2)
    with sweep.runner() as runner, running_on(find_devices("cpu")[0]):
        runner.compute(unit)
        ((tier, traced),) = tiers_in(programs).items()
        used = traced.lower().compile().memory_analysis()
    assert tier.block == 20
    budget = sweep.plan.built[unit.job].lane_bytes * unit.size
    assert used.argument_size_in_bytes + used.temp_size_in_bytes < budget < 2**27


@pytest.mark.thorough
def test_a_batch_in_many_blocks_is_the_batch_in_one(monkeypatch, grouping, unchecked):
    keys = {"agents": 30, "rounds": 20, "c": [0, 1], "epsilon": "0..2:0.5", "runs": 8}
    whole = as_on("gpu", **keys)
    monkeypatch.setattr(tiers, "FEWEST_BYTES", 1)
    np.testing.assert_allclose(as_on("gpu", **keys).brier, whole.brier, rtol=1e-5)


@pytest.mark.thorough
def test_several_devices_give_the_same_bits():
    program = """
import dataclasses, jax
jax.config.update("jax_num_cpu_devices", 3)
from geopool import platforms, runtime
from geopool.sweeps.config import resolve
from geopool.sweeps.study import Sweep

platforms.PLATFORMS["gpu"] = dataclasses.replace(platforms.PLATFORMS["gpu"], batch_seconds=1e-6)
call, used = runtime.Program.__call__, set()

def watched(program, *arguments):
    result = call(program, *arguments)
    used.update(x.device.id for x in jax.tree.leaves(result))
    return result

runtime.Program.__call__ = watched
sweep = Sweep(resolve({"agents": 5, "rounds": 10, "c": [0, 1], "runs": 200}), "gpu")
spread = sweep.in_memory()
print(sorted(used))
sweep.devices = sweep.devices[:1]
print(spread.brier.equals(sweep.in_memory().brier))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split("\n") == ["[0, 1, 2]", "True", ""], done.stderr
