"""The commands that run a study: sweep, tune and evolve here, and submit on Slurm."""

# A sweep starts sooner without the modules that only a search or Slurm needs.

__lazy_modules__ = [
    "geopool.slurm.jobs",
    "geopool.slurm.submit",
    "geopool.tuning.problem",
    "geopool.tuning.search",
]

import json
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from glob import escape
from importlib import import_module
from pathlib import Path
from typing import Any

from tqdm import tqdm

from geopool.cli.arguments import describe, split_verb
from geopool.cli.managing import merge_and_show, presenting
from geopool.cli.signals import stopping_at_once
from geopool.config import Request, from_words, shipped
from geopool.errors import InputError
from geopool.imports import RUN_CODE, trusting
from geopool.manual import evolution_keys, search_keys, sweep_keys
from geopool.models import BUILT_IN, find_model
from geopool.progress import ProgressBar
from geopool.results import OccupiedError, checkpoint_folder, differences, open_result
from geopool.slurm.jobs import MERGE, jobs_folder
from geopool.slurm.resources import KEYS, split_resources
from geopool.slurm.submit import Work, refuse_other_jobs, submit
from geopool.sweeps.capacity import amount
from geopool.sweeps.config import PROGRESS, Config, resolve
from geopool.sweeps.destination import (
    LOAD_BYTES,
    Destination,
    is_result_name,
    name_shards,
    result_path,
    stored_manifest,
)
from geopool.sweeps.evolve import resolve_evolution
from geopool.sweeps.manifest import Manifest, Shard, cells_digest, digest
from geopool.sweeps.study import Estimate, Study, Sweep
from geopool.sweeps.upgrade import upgraded_recipe
from geopool.tuning.problem import resolve_search
from geopool.tuning.search import Search

OUTPUTS = Path("outputs")
_GROWTH = ({"runs"}, {"samples"}, {"runs", "samples"})


def usage_sweep(words: Sequence[str]) -> str:
    """The keys of the chosen model."""
    config = configure("sweep", requests("sweep", words)[0])
    return (
        "usage: geopool sweep [FILE.yaml | RESULT.nc] [key=value ...] [--multirun]\n\n"
        "A list such as c=[0,0.5,1] or a range such as c=0..1:0.1 makes a key a dimension.\n"
        "With --multirun, seed=1,2,3 makes a sweep and a result for each value.\n"
        "The result goes to out, or else to outputs/. The same command again resumes.\n\n"
        f"{sweep_keys(config)}\n\n"
        f"Models: {', '.join(BUILT_IN)}\nExperiments: {', '.join(shipped())}"
    )


def usage_tune(words: Sequence[str]) -> str:
    """The keys of a search, and then those of the chosen model."""
    request = requests("tune", words)[0]
    config = configure("tune", request)
    return (
        "usage: geopool tune [FILE.yaml] [key=value ...] [--multirun]\n\n"
        "Finds the value of a parameter that optimises a measure of any model. A key that is\n"
        "given a list gets one optimum for each value. Unset, runs is left to the model.\n"
        "objective=[brier,speed] gives their Pareto front: add it here to see its keys.\n"
        "The result goes to out, or else to outputs/. The same command again resumes.\n\n"
        f"{search_keys(config, request.keys)}\n\n"
        "Experiments: best_c, expl_as_scaling"
    )


def usage_evolve(words: Sequence[str]) -> str:
    """The keys of selection, and then those of the model that plays."""
    config = configure("evolve", requests("evolve", words)[0])
    return (
        "usage: geopool evolve [FILE.yaml] kinds=[a,b] [key=value ...] [--multirun]\n\n"
        "In each generation a mixed community plays, and the agents who score well have more\n"
        "children. Each run is one population. A list or a range makes a key a dimension.\n"
        "The result goes to out, or else to outputs/. The same command again resumes.\n\n"
        f"{evolution_keys(config)}\n\nExperiments: selection"
    )


def usage_submit(_words: Sequence[str]) -> str:
    """How to submit, and the keys of the resources."""
    return (
        "usage: geopool submit [sweep|tune|evolve] [FILE.yaml] [key=value ...] [--multirun]\n\n"
        "Takes the keys of `geopool sweep`, `tune` or `evolve`. It submits a Slurm job array and\n"
        "a merge that waits for it. The same command again submits only what is missing.\n\n"
        f"cluster={'|'.join(shipped('cluster'))}|FILE.yaml gives the resources (cpu by default), "
        f"and these override it:\n{describe(KEYS)}"
    )


def run_sweep(words: Sequence[str]) -> None:
    """Run a sweep, and show its best cells."""
    _run_here("sweep", words or ["experiment=small"])


def run_tune(words: Sequence[str]) -> None:
    """Run a search, and show its optima."""
    _run_here("tune", words)


def run_evolve(words: Sequence[str]) -> None:
    """Evolve some populations, and show who takes over."""
    _run_here("evolve", words)


def run_submit(words: Sequence[str]) -> None:
    """Submit sweeps or searches, once all are known to be good."""
    verb, words = split_verb("submit", words)
    prepared = (_prepare_jobs(verb, request) for request in requests(verb, words, cluster=True))
    works = [found for found in prepared if found]
    _refuse_collisions([work.out for work, _ in works])
    for work, _ in works:
        refuse_other_jobs(work)
    for work, resources in works:
        if work.finished:
            print(f"{work.out} is already finished.")
        else:
            _submit(work, resources)


def requests(verb: str | None, words: Sequence[str], cluster: bool = False) -> list[Request]:
    """A command line's request, or with --multirun several."""
    files = filter(is_result_name, words)
    results = [word for word in files if "=" not in word or _is_begun(Path(word))]
    if len(results) > 1:
        raise InputError(f"name one result to remake, not {results[0]} and {results[1]}")
    words = [word for word in words if word not in results]
    found = from_words(words, cluster, lambda so_far: configure(verb, so_far).recipe())
    return [_remaking(results[0], verb, request) for request in found] if results else found


def _is_begun(out: Path) -> bool:
    return out.exists() or checkpoint_folder(out).exists()


def _remaking(result: str, verb: str | None, request: Request) -> Request:
    """A request on top of the keys that made a result. Code that only it names needs `run_code`.

    Unless `out` names another, an unfinished result is resumed, and more runs extend any other.
    """
    keys = dict(request.keys)
    run_code = RUN_CODE.read(keys.pop(RUN_CODE.name, None))
    path, elsewhere = Path(result).expanduser(), keys.get("out") is not None
    if not (elsewhere and path.exists()) and (begun := stored_manifest(path)):
        attrs, keys["out"] = begun.attrs, keys["out"] if elsewhere else result
    else:
        with open_result(result) as ds:
            attrs = ds.attrs
    kind = attrs["geopool_kind"]
    if kind == "sweep" and keys.keys() - {"device", "dry_run"} in _GROWTH:
        keys["out"] = result
    if keys.get("out") == result:
        request = request._replace(experiment=request.experiment or attrs.get("experiment"))
    if kind == "replay" or (verb and (verb == "tune") != (kind == "tune")):
        made = "sweep" if kind in ("compare", "sensitivity") else kind
        raise InputError(f"{result} comes from geopool {made}: see geopool show {result}")
    with trusting(run_code, named=keys.values()):
        model = find_model(keys.get("model") or json.loads(attrs["config"])["model"])
        request = request._replace(keys=upgraded_recipe(model, attrs) | keys)
        own = {name: x for name, x in request.keys.items() if not name.startswith("cluster.")}
        configure(verb, request._replace(keys=own))
    return request


def configure(verb: str | None, request: Request) -> Config:
    """The config of a study. With no verb, a `parameter` makes it a search."""
    if verb == "evolve":
        return resolve_evolution(request)
    if verb == "tune" or (verb is None and "parameter" in request.keys):
        return resolve_search(request)
    return resolve(request)


def _study(config: Config, platform: str | None = None) -> Study:
    if "keep_runs" in config.keys:
        return Sweep(config, platform)

    return Search(config, platform)


def _aim(study: Study, request: Request) -> Destination:
    """Aim a study at its `out`, or else at a name in outputs/ that holds nothing else.

    The same keys give the same name, and so do the same keys of a sweep with more runs.
    """
    config, manifest = study.config, study.manifest
    if config.values["out"] is not None:
        out = result_path(config.values["out"])
        return study.aim(out.with_stem(out.stem + request.suffix))
    sweeping = isinstance(study, Sweep)
    base = (request.name or (config.model.name if sweeping else "tune")).replace("/", "-")
    changed = request.overridden & {"model", "points", *config.deciding()} - {"runs" * sweeping}
    stem = f"{base}-{manifest.fingerprint[:8]}"
    *names, last = [base] * bool(request.name and not changed) + [
        stem,
        f"{stem}-{manifest.runs}runs",
    ]
    paths = [OUTPUTS / f"{name}{request.suffix}.nc" for name in names]
    paths += _begun_by_first_release(study, base, request.suffix)
    # A study that has begun under a later name stays there.
    for path in sorted(paths, key=lambda x: not _is_begun(x)):
        with suppress(OccupiedError):
            return study.aim(path)
    return study.aim(OUTPUTS / f"{last}{request.suffix}.nc")


def _begun_by_first_release(study: Study, base: str, suffix: str) -> list[Path]:
    """Where this very study has a checkpoint of format 1, whose names held other digests."""
    found, mine = [], cells_digest(study.manifest.design)
    for folder in OUTPUTS.glob(f"{escape(base)}-????????{escape(suffix)}.nc.checkpoint"):
        with suppress(OccupiedError):
            outlines = study.upgraded(folder.with_suffix("")).migrated.values()
            if any(x.get("cells", mine) == mine for x in outlines):
                found.append(folder.with_suffix(""))
    return found


def _refuse_collisions(paths: list[Path]) -> None:
    for path in {path for path in paths if paths.count(path) > 1}:
        raise InputError(f"--multirun would write {path} twice: give out")


def _run_here(verb: str, words: Sequence[str]) -> None:
    def prepare(request: Request) -> tuple[Study, Destination]:
        study = _study(configure(verb, request))
        return study, _aim(study, request)

    with stopping_at_once("Give the same command again to resume."):
        several = requests(verb, words)
        if len(several) > 1:  # None begins until all are known to be good.
            _refuse_collisions([prepare(request)[1].out for request in several])
        for request in several:
            _run(*prepare(request))


def _run(study: Study, there: Destination) -> None:
    values, out, total = study.config.values, there.out, study.manifest.total
    if isinstance(study, Sweep) and values["dry_run"]:
        print(f"out     {out}\n{_format_estimate(study.estimate())}")
    elif values["shard"] and not there.finished:
        with study.progress_bar() as progress:
            study.run(progress)
        print(f"Shard {study.shard} is done. Once all are: geopool merge {shlex.quote(str(out))}")
    else:
        with presenting(out, values["overwrite"]):
            if not there.finished and 0 < (done := total - there.store.left()) < total:
                print(f"Resuming {out}: {done:,} of {total:,} {study.manifest.counts} are done.")
            with study.progress_bar() as bar:
                study.run(partial(_report, bar, study.manifest))


def _report(bar: ProgressBar, manifest: Manifest, done: int, total: int) -> None:
    bar(done, total)
    if not done and manifest.attrs["experiment"]:
        import_module("geopool.figures.plot")  # A core is idle while the first programs compile.
    if done == total and (size := manifest.result_bytes) > LOAD_BYTES:
        bar.say(f"Writing the result ({amount(size)})")


def _format_estimate(found: Estimate) -> str:
    """A dry run's findings, a line for each."""
    left = f", {found.runs_left:,} of them to do" * (found.runs_left < found.runs)
    disk = f"{amount(found.result_bytes)} for the result"
    if found.checkpoint_bytes:
        disk += f", and {amount(found.checkpoint_bytes)} for the checkpoint until the end"
    workers = f"{found.workers} worker{'s' * (found.workers > 1)}"
    return (
        f"runs    {found.runs:,}{left} ({found.cells:,} cells, {found.units:,} units)\n"
        f"memory  about {amount(found.memory_bytes)}\n"
        f"disk    {disk}\n"
        f"time    about {tqdm.format_interval(found.seconds + 0.5)} on this machine, with {workers}"
    )


def _prepare_jobs(verb: str | None, request: Request) -> tuple[Work, dict[str, Any]] | None:
    """The work of one request with its resources, or nothing after a dry run."""
    resources, keys = split_resources(request.keys)
    request = request._replace(keys=keys)
    if not keys:
        raise InputError("say what to submit, such as: geopool submit experiment=figure5")
    try:
        config = configure(verb, request)
    except InputError as error:
        for name in keys.keys() & resources.keys():
            if str(error).startswith(f"unknown key {name!r}"):
                raise InputError(f"{name} is a resource: write cluster.{name}=...") from None
        raise
    if config.setting(PROGRESS) is not None:
        raise InputError("the jobs' logs always show their progress: leave progress out")
    if config.values["shard"] or not config.values.get("checkpoint", True):
        raise InputError("submit makes its own shards and checkpoint: leave those keys out")
    study = _study(config, _platform(config, resources))
    there, manifest = _aim(study, request), study.manifest
    run = max(built.lane_bytes for built in study.plan.built.values())
    if not resources["gpus"] and resources["memory"] and run > resources["memory"] * 2**20:
        raise InputError(f"one run needs {amount(run)}, which is more than cluster.memory")
    if config.values.get("dry_run"):
        tasks = min(resources["tasks"], there.store.units)
        each = f"cpus={resources['cpus']} gpus={resources['gpus']}"
        here = Sweep(config, "cpu")  # The units of a GPU are too long to try on a core.
        _aim(here, request)
        print(f"out     {there.out}\n{_format_estimate(here.estimate())}")
        print(f"jobs    {tasks} task{'s' * (tasks > 1)} with {each} each, and a merge")
        return None

    # The recipe names files by their full paths, and a later edit of a config cannot reach it.
    recipe = Request(config.recipe() | {"device": study.platform}, experiment=request.experiment)
    out, kind = there.out.absolute(), manifest.attrs["geopool_kind"]
    busy = cache(there.store.busy_shards)
    work = Work(
        out=there.out,
        signature=digest([manifest.fingerprint, manifest.runs, there.manifest.jobs]),
        parts=max(there.store.units, 1),
        finished=there.finished,
        lacks=lambda shard: shard.number in busy(shard.of),
        begin=there.begin,
        shard=lambda shard: partial(_run_shard, kind, recipe, manifest.identity, out, shard),
        merge=partial(merge_and_show, out),
    )
    return work, resources


def _run_shard(
    verb: str, recipe: Request, identity: Mapping[str, str], out: Path, shard: Shard
) -> None:
    """What a task of the job array does."""
    study = _study(configure(verb, recipe._replace(keys=recipe.keys | {"shard": str(shard)})))
    if changed := differences(identity, study.manifest.identity):
        raise InputError(f"the work is no longer what was submitted ({changed}): submit it again")
    study.aim(out)
    with study.progress_bar() as progress:
        study.run(progress)


def _platform(config: Config, resources: Mapping[str, Any]) -> str:
    """The jobs' kind of device. A job that is given a GPU must never fall back on its cores."""
    platform = "gpu" if resources["gpus"] else "cpu"
    if config.values["device"] not in ("auto", platform):
        wanted = "0" if resources["gpus"] else "1 or more"
        raise InputError(f"device={config.values['device']} needs cluster.gpus={wanted}")
    return platform


def _submit(work: Work, resources: Mapping[str, Any]) -> None:
    jobs, new, queued = submit(work, resources)
    if queued:
        print(f"Already in the queue: {name_shards(queued, jobs.tasks)}")
    if new:
        array = jobs.ids[str(new[0])].partition("_")[0]
        print(f"Submitted {name_shards(new, jobs.tasks)} as job {array}")
    print(f"Job {jobs.ids[MERGE]} will merge the shards into {work.out}")
    print(f"Logs are in {jobs_folder(work.out)}")
    print(f"Follow it with: geopool status {shlex.quote(str(work.out))}")
