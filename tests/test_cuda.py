"""What can be known of the GPU path without a GPU: every program lowers for CUDA, and well."""

import re

import jax
import pytest

import geopool
from geopool import runtime
from geopool.devices import running_on
from geopool.models.community.engine.schedule import simulate
from geopool.models.community.program import make_program
from geopool.rules import rule
from geopool.sweeps.config import resolve
from geopool.sweeps.plan import Plan

MIXED = {"kinds": [f"k{n}" for n in range(len(rule.update.rules))]}
MIXED |= {f"k{n}_update": name for n, name in enumerate(rule.update.rules)}


def for_cuda(traced):
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert not re.search("callback|infeed|outfeed|stablehlo.(send|recv)", text)
    return text


def traced_for_a_gpu(keys):
    plan = Plan(resolve(keys), "gpu")
    unit = next(plan.units())
    batch, program = plan.batch(unit), make_program(unit.block.job)
    with running_on(jax.devices()[0]):
        numbers = program.numbers(batch.numbers, len(batch.live))
        inputs = program.structure, program.world, numbers, batch.runs, batch.live
        traced = runtime.jit(simulate, "gpu", static=1).trace(*inputs)
        return batch, program.structure.tiers, str(traced.jaxpr), for_cuda(traced)


def test_figure_5_fills_a_large_card_with_no_host_round_trip_in_a_round():
    batch, tiers, jaxpr, text = traced_for_a_gpu({"experiment": "figure5", "runs": 5000})
    assert batch.live.size >= 100_000
    assert min(tier.block for tier in tiers) >= 2048
    # A loop of unknown length asks the host whether to go on. Only the loop over stretches and
    # each tier's loop over blocks are such loops.
    assert jaxpr.count("while[") == 1 + len(tiers)
    # So does a choice between branches (printed with "}, {" between), unless it is a constant.
    assert "stablehlo.if" not in text
    assert len(re.findall(r"^ *}, {$", text, re.MULTILINE)) == text.count('stablehlo.case"(%c')


@pytest.mark.parametrize(
    "keys",
    [
        {**MIXED, "pool": "linear", "distance": "jensen_shannon", "precision": "float64"},
        {"pool": "harmonic", "distance": "hellinger", "network": "small_world", "agents": 200},
        {"pool": "multiplicative", "distance": "l2", "chances": "die", "record_every": 5}
        | {"measures": ["log_score", "rps", "gap", "speed", "wrong_consensus", "camps"]},
    ],
)
def test_every_rule_lowers(keys):
    assert "stablehlo.while" in traced_for_a_gpu(keys)[-1]


@pytest.mark.parametrize(
    ("entry", "keys"),
    [
        *(("sweep", {"experiment": name}) for name in ("testimony", "dialogue", "election", "bus")),
        ("tune", {"agents": 3, "rounds": 10, "runs": 11}),
    ],
)
def test_every_program_that_is_run_lowers(entry, keys, monkeypatch):
    jit, lowered = runtime.jit, {}

    def lowering(function, platform, *options, **named):
        def call(*arguments):
            if function not in lowered:
                for_gpu = jit(function, "gpu", *options, **named)
                lowered[function] = for_cuda(for_gpu.trace(*arguments))
            return jit(function, platform, *options, **named)(*arguments)

        return call

    monkeypatch.setattr(runtime, "jit", lowering)
    getattr(geopool, entry)(**keys)
    assert lowered
