"""Submission with no Slurm: resources, the job script, and reading how a job ended."""

import os
import re
import shlex
from pathlib import Path

import pytest
from sweep_models import WORDS

from geopool.cache import use_compilation_cache
from geopool.cli.main import main
from geopool.config import from_words
from geopool.slurm.jobs import Jobs
from geopool.slurm.resources import split_resources

STUBS = {
    "sbatch": 'env > env; cat "$1" >> scripts; echo "Submitted batch job $(grep -c ^srun scripts)"',
    "srun": "",
    "squeue": 'echo "$@" > asked; cat queue',
    "scancel": 'echo "$@" >> cancelled',
}


@pytest.fixture
def geopool(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, where Slurm's programs only keep notes."""
    monkeypatch.chdir(tmp_path)
    Path("bin").mkdir()
    Path("queue").touch()
    for name, body in STUBS.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{body}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    return lambda *words: (main(words), "".join(capsys.readouterr()))


def options():
    """The options of each job script that was submitted."""
    return [
        dict(shlex.split(x)[1].partition("=")[::2] for x in script.splitlines() if "#SBATCH" in x)
        for script in Path("scripts").read_text().split("#!/bin/bash")[1:]
    ]


@pytest.mark.parametrize(
    ("time", "minutes"),
    [("90", 90), ("90m", 90), ("1.5h", 90), ("2d", 2880), ("01:30:01", 91), ("1-02:00:00", 1560)],
)
def test_times(time, minutes):
    assert split_resources(from_words([f"cluster.time={time}"], True)[0].keys)[0]["time"] == minutes


def test_a_users_file_and_keys_reach_the_job_script(geopool):
    Path("site.yaml").write_bytes(
        b"\xef\xbb\xbfpartition: a100s\r\naccount: 0123\r\ngpus: 2\r\ntime: 1:30:00\r\n"
        b"setup:\r\n  - umask 002\r\noptions: [mail-type=END, exclusive]\r\n"
    )
    words = ["cluster=site.yaml", "cluster.gpu_type=a100", "cluster.tasks=3", "cluster.memory=1.5G"]
    code, said = geopool("submit", *WORDS, *words, "out=a.nc")
    assert code == 0, said
    array, merge = options()
    shared = {"--partition": "a100s", "--account": "0123", "--time": "90", "--mem": "1536M"}
    shared |= {"--mail-type": "END", "--exclusive": "", "--requeue": ""}
    assert array.items() >= (shared | {"--array": "0-2%3", "--gres": "gpu:a100:2"}).items()
    assert merge.items() >= (shared | {"--dependency": "afterany:1"}).items()
    assert "--gres" not in merge
    assert Path("scripts").read_text().count("\numask 002\n") == 2


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("cluster=gpus", "Did you mean 'gpu'?"),
        ("cluster.partiton=p", "Did you mean 'cluster.partition'?"),
        ("partition=p", "write cluster.partition="),
        ("cluster.time=1:30", "cluster.time must be like 90m"),
        ("cluster.memory=16", "cluster.memory must be like 500M"),
        ("cluster.tasks=1001", "at most 1,000"),
        ("cluster.name=a\ntouch b", "must be one line"),
        ("cluster.options=['array=1-9']", "cannot set array"),
        ("cluster.options=mem=1G", "write cluster.memory="),
        ("cluster.options=clusters=east,west", "must be on its tasks' cluster"),
        ("cluster.max_running=0", "cluster.max_running must be"),
        ("cluster.gpu_type=a100", "needs cluster.gpus"),
        ("device=gpu", "needs cluster.gpus=1"),
        ("shard=1/2", "submit makes its own shards"),
        ("seed=-1", "seed must be"),
    ],
)
def test_bad_input_submits_nothing(geopool, word, message):
    code, said = geopool("submit", *WORDS, word)
    assert code == 2
    assert message in said
    assert said.count("\n") == 1
    assert sorted(path.name for path in Path().iterdir()) == ["bin", "queue"]


def environment():
    """The names of the variables that sbatch was last given."""
    return {line.partition("=")[0] for line in Path("env").read_text().splitlines()}


def test_a_variable_applies_only_where_its_key_is_unset(geopool, monkeypatch):
    beaten = ["ACCOUNT", "TIMELIMIT", "MEM_PER_CPU", "GPUS", "NO_REQUEUE", "SIGNAL", "RESERVATION"]
    for name in [*beaten, "PARTITION", "QOS", "JOB_NAME"]:
        monkeypatch.setenv(f"SBATCH_{name}", "site")
    monkeypatch.setenv("SBATCH_GRES", "gpu:8,scratch:5")
    before = dict(os.environ)
    words = ["cluster=gpu", "cluster.account=mine", "cluster.options=reservation=mine"]
    assert geopool("submit", *WORDS, "out=a.nc", *words)[0] == 0
    assert {x for x in environment() if "SBATCH_" in x} == {"SBATCH_PARTITION", "SBATCH_QOS"}
    asked = [(script["--job-name"], script["--gres"]) for script in options()]
    assert asked == [("site", "gpu:1,scratch:5"), ("site-merge", "scratch:5")]
    assert before.items() <= os.environ.items()


@pytest.mark.parametrize("own", [False, True])
def test_jobs_inherit_only_a_cache_that_the_user_chose(geopool, monkeypatch, own):
    for name in ("DIR", "MAX_SIZE"):  # So that each is restored.
        monkeypatch.setenv(f"JAX_COMPILATION_CACHE_{name}", "1000000")
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "1")
    if not own:
        monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    use_compilation_cache()
    assert "JAX_COMPILATION_CACHE_DIR" in os.environ
    geopool("submit", *WORDS, "out=a.nc")
    assert ("JAX_COMPILATION_CACHE_DIR" in environment()) == own


def test_the_examples_in_the_help_work_as_typed(geopool):
    examples = re.findall(r"(cluster\.\w+)=.* such as (.*)", geopool("submit", "--help")[1])
    words = shlex.split(" ".join(f"{key}={example}" for key, example in examples))
    code, said = geopool("submit", *WORDS, "out=a.nc", "cluster=gpu", *words)
    assert code == 0, said
    assert options()[0]["--mail-type"] == "END"


def test_max_running_holds_across_submissions(geopool):
    words = ["submit", *WORDS, "out=a.nc", "cluster.tasks=4", "cluster.max_running=2"]
    geopool(*words)
    mark = Jobs.of(Path("a.nc")).mark
    Path("queue").write_text(f"{mark}|1_2|RUNNING|None\n{mark}|1_3|RUNNING|None\n")
    geopool(*words)
    first, _, second, _ = options()
    assert first["--array"] == "0-3%2"
    assert second["--dependency"] == "afterany:1"


def test_jobs_on_another_cluster_are_followed_there(geopool, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("SBATCH_CLUSTERS", "east")
        geopool("submit", *WORDS, "out=a.nc")
    assert [script["--clusters"] for script in options()] == ["east", "east"]
    Path("queue").write_text(f"CLUSTER: east\n{Jobs.of(Path('a.nc')).mark}|1_0|RUNNING|None\n")
    assert "has jobs on east" in geopool("submit", *WORDS, "out=a.nc")[1]
    assert "Cancelled 1 job" in geopool("cancel", "a.nc")[1]
    assert "--clusters=east" in Path("asked").read_text()
    assert Path("cancelled").read_text() == "--quiet --clusters=east 1_0\n"


def test_a_machine_without_slurm(geopool, monkeypatch):
    monkeypatch.setenv("PATH", "nowhere")
    code, said = geopool("submit", *WORDS, "out=a.nc")
    assert code == 1
    assert "Slurm's sbatch is not on this machine" in said
    assert geopool("submit", *WORDS, "out=a.nc", "cluster=gpu", "dry_run=true")[1].endswith(
        "4 tasks with cpus=4 gpus=1 each, and a merge\n"
    )
    assert not list(Path().glob("a.nc*"))


def test_multirun_submits_each_sweep(geopool):
    assert geopool("submit", "sweep", *WORDS, "seed=1,2", "out=a.nc", "--multirun")[0] == 0
    names = [script["--job-name"] for script in options()]
    assert names == ["a_seed=1", "a_seed=1-merge", "a_seed=2", "a_seed=2-merge"]


def test_a_failed_task_is_submitted_again_beside_those_that_run(geopool):
    words = ["submit", *WORDS, "out=a.nc", "cluster.tasks=3"]
    geopool(*words)
    mark = Jobs.of(Path("a.nc")).mark
    rows = ["1_0|RUNNING|None", "1_1|FAILED|JobLaunchFailure", "1_2|PENDING|Priority", "2|PENDING|"]
    Path("queue").write_text("".join(f"{mark}|{row}\n" for row in rows))
    assert "Submitted shard 2 of 3 as job 3" in geopool(*words, "--multirun")[1]
    assert options()[-1]["--dependency"] == "afterany:1:3"
    assert Path("cancelled").read_text() == "--quiet 2\n"


def test_a_job_number_that_was_reused_is_not_cancelled(geopool):
    geopool("submit", *WORDS, "out=a.nc")
    Path("queue").write_text("(null)|2|RUNNING|None\n")
    assert geopool("cancel", "a.nc") == (0, "a.nc has no jobs in the queue.\n")
    assert not Path("cancelled").exists()


@pytest.mark.parametrize(
    ("state", "log", "cause"),
    [
        ("FAILED", "geopool: old\ngeopool task started\ngeopool: new\nsrun: error", "new"),
        (
            "",
            "Traceback:\n  ...\nImportError: no jax\nsrun: error: n: task 0: Exited",
            "ImportError",
        ),
        ("OUT_OF_MEMORY", "srun: error: n: task 0: Killed", "it ran out of memory"),
        ("COMPLETED", "", "it ended without a word"),
        ("", "line 9: module: command not found\n", "line 9: module: command not found"),
    ],
)
def test_status_gives_the_cause_and_the_log(geopool, state, log, cause):
    geopool("submit", *WORDS, "out=a.nc", "cluster.tasks=2")
    jobs = Jobs.of(Path("a.nc"))
    jobs.log(Path("a.nc"), "2").write_text(log)
    Path("queue").write_text(f"{jobs.mark}|1_1|{state}|None\n" * bool(state))
    said = geopool("status", "a.nc")[1]
    assert f"failed       shard 2 of 2: {cause}" in said
    assert f"log: {Path('a.nc.jobs/1_1_0_log.out').resolve()}" in said
