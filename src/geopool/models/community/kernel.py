"""The community behind the model contract: named outputs, and errors that name their cell."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from geopool.errors import InputError
from geopool.keys import label_of
from geopool.models.community import inputs, kinds, networks
from geopool.models.community.check import check
from geopool.models.community.histories import rules_out_truth
from geopool.models.community.measures import FARTHEST, Measure
from geopool.models.community.program import Program, make_program
from geopool.models.community.tiers import batch_lanes
from geopool.models.contract import Batch, Job, Kernel, Output


def build(job: Job) -> Kernel:
    """The kernel of one job."""
    program = make_program(job)
    structure, values = program.structure, job.values
    outputs = {name: output for m in structure.measures for name, output in _outputs(program, m)}
    sampler, size = program.sampler, program.sampler.size
    if values["kinds"]:
        outputs["agents_by_kind"] = Output("agents of each kind", ("kind",))
    if sampler.may_rule_out_truth:
        notice = "some agent's prior rules out the truth"
        outputs["truth_ruled_out"] = Output(f"1 if {notice}", notice=notice)
    coords = {
        "kind": np.array(values["kinds"] or (), object),
        "round": np.arange(1, structure.records + 1) * (values["record_every"] or 0),
        "agent": np.arange(values["agents"]),
        "hypothesis": inputs.experiment(values["chances"], values["hypotheses"])[1],
    }
    used = {dim: coords[dim] for output in outputs.values() for dim in output.dims}
    stored = sum(int(np.prod([len(used[dim]) for dim in x.dims])) for x in outputs.values())
    read = {source for sources in program.sources.values() for source in sources}
    read |= {*kinds.sources(values, "update"), *sampler.keys}
    numbers = {key for key, value in values.items() if isinstance(value, np.ndarray)}
    half = math.prod(
        job.lengths[x] for x in {job.along[x] for x in numbers & job.along.keys()}
    ) * math.ceil(job.lengths["run"] / 2)
    rules = [measure.rule for measure in structure.measures if measure.rule]
    credences = size.agents * size.hypotheses
    graph = 0 if size.one_graph else size.pairs * (2 if size.network == "dense" else 40)
    drawn = graph + 40 * size.priors * size.hypotheses + 32 * size.agents
    return Kernel(
        compute=partial(_compute, job, program),
        outputs=outputs,
        coords=used,
        random=True,
        lanes=batch_lanes(size, structure.tiers, job.platform, half),
        lane_bytes=24 * stored + 3 * job.dtype.itemsize * credences + int(drawn / size.sharing),
        ignores=frozenset(_ignored(program) | ({"update", *numbers} - read)),
        variant=" ".join(rule.digest for rule in rules if not rule.built_in),
        cycle=sampler.cycle,
        check=partial(check, program),
    )


def _ignored(program: Program) -> set[str]:
    values = program.sampler.values
    ignored = {"degree", "rewire", "directed"} - set(networks.network_keys(values["network"]))
    ignored |= {"truth"} if values["chances"] == "coin" else {"bias", "hypotheses"}
    return ignored if program.sampler.draws else ignored | {"redraw"}


def _outputs(program: Program, measure: Measure) -> Iterator[tuple[str, Output]]:
    """A measure of the whole community, then by kind, by round and by both, where asked for."""
    if measure.watches or measure is FARTHEST:
        return
    mixed = len(program.structure.updates) > 1 and not measure.dims
    traced = program.structure.records > 0 and measure.over_rounds != "never"
    for by in [(), ("kind",), ("round",), ("round", "kind")]:
        if (mixed or "kind" not in by) and (traced or "round" not in by):
            name = f"{measure.name}_by_{'_'.join(by)}" if by else measure.name
            about = f"{measure.reading}, in each recorded round" if "round" in by else measure.help
            better = None if "round" in by and measure.over_rounds == "first" else measure.better
            yield name, Output(about, (*by, *measure.dims), better)


def _compute(job: Job, program: Program, batch: Batch) -> dict[str, np.ndarray]:
    histories = program.sampler.draw(batch)
    totals, traces = program.run(batch, histories)
    sizes = kinds.counts(histories.kind, len(program.structure.updates)).T
    sizes = sizes.take(histories.index, axis=0, mode="clip")
    results = {"agents_by_kind": sizes.astype(job.dtype)} if job.values["kinds"] else {}
    if program.sampler.may_rule_out_truth:
        results["truth_ruled_out"] = rules_out_truth(histories)[histories.index].astype(job.dtype)
    for measure in program.structure.measures:
        if measure.watches:
            _refuse_nan(job, batch, measure, np.asarray(totals[measure.name])[..., 0])
        for name, output in _outputs(program, measure):
            by_round = "round" in output.dims
            values = np.asarray((traces if by_round else totals)[measure.name])
            audience = slice(1, None) if "kind" in output.dims else 0
            results[name] = values[(slice(None),) * (2 + by_round) + (audience,)]
            if "kind" in output.dims:
                empty = (sizes[:, :, None] if by_round else sizes) == 0
                results[name] = np.where(empty, np.nan, results[name])
    return results


def _refuse_nan(job: Job, batch: Batch, measure: Measure, nans: np.ndarray) -> None:
    for cell, run in np.argwhere(batch.live & (nans > 0))[:1]:
        values = {**job.values, **{name: x[cell] for name, x in batch.numbers.items()}}
        shown = dict.fromkeys([*job.lengths, "bias", "epsilon", *measure.parameters])
        where = " ".join(f"{key}={label_of(values[key])}" for key in shown if key in values)
        raise InputError(f"{measure.name} gave NaN at {where} run={batch.runs[run]}")
