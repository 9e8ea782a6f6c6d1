"""The community of Pettigrew and Weisberg's section 6: flip, update, pool, score."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from geopool.errors import InputError
from geopool.keys import Named, label_of, list_of
from geopool.models import kinds
from geopool.models.community import search, voices
from geopool.models.community.check import check
from geopool.models.community.engine.tiers import batch_lanes, lane_bytes
from geopool.models.community.histories import experiment, rules_out_truth
from geopool.models.community.keys import BY_NAME, KEYS, OWN, numbers_read, prepare, upgrade
from geopool.models.community.measures import FARTHEST, Measure
from geopool.models.community.program import Program, make_program
from geopool.models.contract import SAMPLE, Batch, Job, Kernel, Model, Output, Replay
from geopool.rules import Rule
from geopool.rules.custom import checked, lawful

_DEAF = "when no kind listens"


def build(given: Job) -> Kernel:
    """The kernel of one job."""
    search.refuse_recordings(given)
    job, constants = _with_own_defaults(given)
    program = make_program(job := _with_checked_rules(job))
    search.refuse_unread(job, program)
    structure, sampler, values = program.structure, program.sampler, job.values

    outputs = {name: output for m in structure.measures for name, output in _outputs(program, m)}
    aims = search.aims(job, program)
    for name, aim in aims.items():
        whole, kind = outputs[aim.measure], values["kinds"][aim.audience - 1]
        label = f"{whole.label or aim.measure} ({kind})"
        outputs[name] = replace(whole, help=f"{whole.help}, of the kind {kind}", label=label)
    if values["kinds"]:
        outputs["agents_by_kind"] = Output("agents of each kind", ("kind",))
    if values["kinds"] and values["by_agent"]:
        outputs["kind_by_agent"] = Output("each agent's kind, by its place in kinds", ("agent",))
    if sampler.may_rule_out_truth:
        notice = "some agent's prior rules out the truth"
        outputs["truth_ruled_out"] = Output(f"1 if {notice}", notice=notice)
    coords = {
        "kind": np.array(values["kinds"] or (), object),
        "round": np.arange(1, structure.records + 1) * (values["record_every"] or 0),
        "agent": np.arange(values["agents"]),
        "hypothesis": sampler.names,
    }

    def filled(batch: Batch) -> Batch:
        numbers = {name: x.repeat(len(batch.live)) for name, x in constants.items()}
        return batch._replace(numbers=batch.numbers | numbers)

    def compute(batch: Batch) -> dict[str, np.ndarray]:
        results = _compute(job, program, filled(batch), outputs)
        for name, aim in aims.items():
            results[name] = results[f"{aim.measure}_by_kind"][..., aim.audience - 1]
        return results

    def slopes(batch: Batch, name: str) -> tuple[Any, Any]:
        totals, slope = search.slopes(job, program, filled(batch), name)
        _refuse_nan(job, program, filled(batch), totals)
        aim = search.aim_of(job.objective, values)
        return totals[aim.measure][..., aim.audience], slope

    rules = [measure.rule for measure in structure.measures if measure.rule]
    return Kernel(
        compute=compute,
        outputs=outputs,
        coords=coords,
        random=True,
        lanes=batch_lanes(structure, job, program.size),
        lane_bytes=lane_bytes(structure, program.size),
        ignores=_ignored(given, program),
        variant=" ".join(rule.digest for rule in rules if not rule.built_in),
        check=lambda batch: check(program, filled(batch)),
        cycle=sampler.cycle,
        slopes=slopes if search.has_slopes(job, program) else None,
        smooth=search.is_smooth(job, program),
        reads_draws=True,
        skips_padding=True,
    )


def _each_rule(job: Job, change: Callable[[Rule, Mapping[str, str]], Rule]) -> Job:
    """The job with each user's rule changed, given the key behind each of its parameters."""
    values = dict(job.values)

    def changed(chosen: Any, kind: int | None = None) -> Any:
        if not isinstance(chosen, Named) or chosen.value.built_in:
            return chosen
        keys = {name: name for name in chosen.value.parameters}
        if kind is not None:
            keys |= {x: kinds.sources(values, x)[kind] for x in keys if x in voices.PER_KIND}
        return replace(chosen, value=change(chosen.value, keys))

    updates = [values[key] for key in kinds.sources(values, "update")]
    names = [f"{kind}_update" for kind in values["kinds"] or ()] or ["update"]
    for kind, (name, update) in enumerate(zip(names, updates, strict=True)):
        values[name] = changed(update, kind)
    values |= {name: changed(values[name]) for name in ("pool", "distance")}
    return replace(job, values=values | {"measures": tuple(map(changed, values["measures"]))})


def _with_own_defaults(job: Job) -> tuple[Job, dict[str, np.ndarray]]:
    """The job with no parameter left at `own`, and the numbers that its batches will lack."""
    own = {name for name, x in job.values.items() if isinstance(x, str) and x == OWN} - {"truth"}
    for name in own:
        if (shared := voices.shared_key(job.values, name)) != name:
            raise InputError(f"{name} must be a number: only {shared} may be {OWN}")

    def bound(rule: Rule, keys: Mapping[str, str]) -> Rule:
        defaults = {name: x for name, x in rule.parameters.items() if keys[name] in own}
        for name in (name for name, x in defaults.items() if x is None and name not in BY_NAME):
            raise InputError(f"{rule.name!r} has no default for {name}: give it a number")
        return replace(rule, fixed=frozenset(n for n, x in defaults.items() if x is not None))

    usual = {name: BY_NAME[name].default if name in BY_NAME else None for name in own}
    constants = {name: np.array([float(x)]) for name, x in usual.items() if x is not None}
    return replace(job, values={**_each_rule(job, bound).values, **usual, **constants}), constants


def _with_checked_rules(job: Job) -> Job:
    """The job, once its rules obey their laws at each end of their parameters' ranges."""
    values = job.values
    for key, update in zip(*(kinds.sources(values, x) for x in ("c", "update")), strict=True):
        if (c := values[key].max()) > (rule := values[update].value).largest_c:
            raise InputError(f"{key} must be at most {rule.largest_c} for {rule.name}, not {c:g}")

    def examined(rule: Rule, keys: Mapping[str, str]) -> Rule:
        hypotheses = len(experiment(values["chances"], values["hypotheses"])[1])
        rule = checked(rule, hypotheses, job.dtype)
        ranges = {n: values["agents"] if values[x] is None else values[x] for n, x in keys.items()}
        ends = (tuple((n, float(end(x))) for n, x in ranges.items()) for end in (np.min, np.max))
        return max((lawful(rule, hypotheses, end) for end in ends), key=lambda x: x.compounds)

    return _each_rule(job, examined)


def _ignored(job: Job, program: Program) -> dict[str, str]:
    """The keys that make no difference, and why."""
    values, sampler = job.values, program.sampler

    def because(*names: str) -> str:
        return "with " + " and ".join(f"{name}={label_of(values[name])}" for name in names)

    updates = list(dict.fromkeys(kinds.sources(values, "update")))
    read = {*sampler.keys, *updates, *numbers_read(values, values["measures"])}
    read |= {"redraw"} if sampler.draws else set()
    read |= {"hypotheses", "bias"} if values["chances"] == "coin" else {"truth"}
    read |= {"off_grid"} if isinstance(sampler.truth, np.ndarray) else set()
    read |= set(kinds.sources(values, "listens"))
    hearing = ["pool", "distance", "pool_every", *kinds.sources(values, "announces")]
    read |= set(hearing) if any(voices.listening(values)) else set()

    reasons = sampler.graphs.ignores
    reasons |= dict.fromkeys(["prior_a", "prior_b"], because("prior"))
    reasons |= dict.fromkeys(["c", "scale", "steepness"], because(*updates))
    reasons |= dict.fromkeys(["pool", "distance", "pool_every"], _DEAF)
    reasons |= {
        "hypotheses": because("chances"),
        "bias": f"{because('chances')} (set truth)",
        "truth": "with a coin (set bias)",
        "off_grid": "unless bias is a number",
        "redraw": "without a random graph, random priors, or kinds to round or place",
        "alpha": because("pool"),
        "threshold": "without speed in measures",
        "camp_width": "without camps in measures",
    }
    reasons |= dict.fromkeys(["epsilon", "self_weight"], "unless a kind that listens takes it")
    reasons |= dict.fromkeys(["trust", "announces"], _DEAF)
    if "flips_per_round" not in kinds.sources(values, "flips_per_round"):
        reasons["flips_per_round"] = "when every kind has its own"
    ignored = {}
    for name, value in values.items():
        shared = voices.shared_key(values, name)
        if values["kinds"] and name in voices.PER_KIND and name not in kinds.sources(values, name):
            reasons[name] = "when every kind has its own"
        number = isinstance(value, np.ndarray)
        if (
            name not in read
            and name != SAMPLE
            and (name in reasons or number or (shared != name and value is not None))
        ):
            ignored[name] = reasons.get(shared, "with the rules that you have chosen")
    return ignored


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
            label = measure.round_label if "round" in by and measure.round_label else measure.label
            yield (
                name,
                Output(about, (*by, *measure.dims), better, blanks="kind" in by, label=label),
            )


def _compute(
    job: Job, program: Program, batch: Batch, outputs: Mapping[str, Output]
) -> dict[str, np.ndarray]:
    histories = program.sampler.draw(batch)
    totals, traces = program.run(batch, histories)
    _refuse_nan(job, program, batch, totals)
    sizes = kinds.counts(histories.kind, len(program.structure.updates)).T
    sizes = sizes.take(histories.index, axis=0, mode="clip")
    results = {"agents_by_kind": sizes.astype(job.dtype)} if job.values["kinds"] else {}
    if "kind_by_agent" in outputs:
        results["kind_by_agent"] = histories.kind.T.take(histories.index, axis=0, mode="clip")
    if "truth_ruled_out" in outputs:
        results["truth_ruled_out"] = rules_out_truth(histories)[histories.index].astype(job.dtype)
    for measure in program.structure.measures:
        for name, output in _outputs(program, measure):
            by_round = "round" in output.dims
            values = np.asarray((traces if by_round else totals)[measure.name])
            audience = slice(1, None) if "kind" in output.dims else 0
            results[name] = values[(slice(None),) * (2 + by_round) + (audience,)]
            if "kind" in output.dims:
                empty = (sizes[:, :, None] if by_round else sizes) == 0
                results[name] = np.where(empty, np.nan, results[name])
    return results


def _refuse_nan(job: Job, program: Program, batch: Batch, totals: Mapping[str, Any]) -> None:
    for measure in (measure for measure in program.structure.measures if measure.watches):
        for cell, run in np.argwhere(batch.live & (np.asarray(totals[measure.name])[..., 0] > 0))[
            :1
        ]:
            values = {**job.values, **{name: x[cell] for name, x in batch.numbers.items()}}
            shown = dict.fromkeys([*job.along, *job.tuned, "bias", "epsilon", *measure.parameters])
            labels = {key: label_of(values[key]) for key in shown if key in values}
            where = " ".join(f"{key}={x}".removesuffix(".0") for key, x in labels.items())
            raise InputError(f"{measure.name} gave NaN at {where} run={batch.runs[run]}")


def _recording(keys: Mapping[str, Any], every: int) -> dict[str, Any]:
    """The keys that make a community show its working."""
    measures = list_of(lambda measure: measure)(keys.get("measures") or "brier")
    added = [name for name in ("camps", "credences", "true_hypothesis") if name not in measures]
    return {"measures": [*measures, *added], "record_every": every}


MODEL = Model(
    name="community",
    help="agents flip a coin, update, and pool with those who think alike",
    keys=KEYS,
    build=build,
    precision="float32",
    version=2,
    prepare=prepare,
    upgrade=upgrade,
    search=search.SEARCH,
    # The other measures count agents past thresholds, where rounding can tip one.
    replay=Replay(_recording, checked=("brier",)),
)
