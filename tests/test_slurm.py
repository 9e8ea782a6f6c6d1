"""Jobs on a real Slurm: `scripts/slurm.sh python -m pytest tests/test_slurm.py`."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import sweep_models
import xarray as xr
from commands import assert_same_bits, wait_for
from sweep_models import KEYS, WORDS

import geopool
from geopool.cli.main import main
from geopool.slurm.jobs import Jobs
from geopool.slurm.status import status
from geopool.sweeps.destination import Destination, stored_manifest

# These tests fill a node and kill jobs, so they keep off any Slurm but the script's own.
pytestmark = pytest.mark.skipif(
    "geopool-slurm." not in os.environ.get("SLURM_CONF", ""),
    reason="no Slurm is running for the tests: run them through scripts/slurm.sh",
)

SMALL = ["cluster.cpus=1", "cluster.memory=2G"]
ODD = 'it\'s a "$(touch pwned)"; `touch pwned` & #1 é'


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder. Sweeps wait at their sixth run until `gate` exists."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NOISE_GATED", "5")
    monkeypatch.setenv("NOISE_GATE", str(tmp_path / "gate"))

    def run(*words, code=0):
        assert main([str(word) for word in words]) == code, capsys.readouterr().err
        return "".join(capsys.readouterr())

    yield run
    if jobs := slurm("squeue", "-ah", "-o", "%A").split():
        slurm("scancel", *jobs)
    until(idle)
    assert not list(tmp_path.rglob("pwned"))


def slurm(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def until(condition):
    return wait_for(condition, seconds=400, pause=0.3)


def idle():
    return not slurm("squeue", "-ah")


def expected():
    Path("gate").touch()
    return geopool.sweep(**KEYS)


def processes(out, shard):
    """What each process of a shard has said of itself, if it has saved any runs."""
    notes = Destination(out, stored_manifest(out)).notes.values()
    return [note for note in notes if note.get("shard") == shard and note.get("runs")]


def attempts(out, shard):
    log = Jobs.of(out).log(out, str(shard))
    return log.read_text().count("geopool task started") if log.exists() else 0


def test_an_array_with_a_killed_task_a_requeue_and_the_merge(command):
    out = Path(ODD, f"{ODD}.nc")
    setup = "cluster.setup=['echo set up for $SLURM_ARRAY_TASK_ID']"
    words = ["submit", *WORDS, "runs=10", f"out={out}", *SMALL, "cluster.tasks=3", setup]
    assert "Submitted shards 1, 2, 3 of 3" in command(*words, f"cluster.name={ODD} \\n")
    first = Jobs.of(out).ids
    assert slurm("squeue", "-h", "-o", "%j", "-j", first["merge"]) == f"{ODD} \\n-merge\n"
    assert "Already in the queue: shards 1, 2, 3 of 3" in command(*words)
    assert "has jobs with other keys" in command(*words, "seed=1", "overwrite=true", code=2)
    assert Jobs.of(out).ids == first
    until(lambda: all(processes(out, f"{n}/3") for n in (1, 2, 3)))
    shown = command("status", out)
    assert re.search(
        r"running +shards 1, 2, 3 of 3\n +waiting +the merge.*\n +time left +about", shown
    )

    os.kill(processes(out, "1/3")[0]["pid"], signal.SIGKILL)
    slurm("scancel", "--signal=USR2", first["2"])  # What Slurm sends when time is nearly up.
    until(lambda: status(out).shards[2].state == "waiting")
    Path("gate").touch()
    until(idle)
    assert not out.exists()
    assert [attempts(out, n) for n in (1, 2, 3)] == [1, 2, 1]
    shown = command("status", out)
    assert re.search(rf"failed +shard 1 of 3: .*Killed\n +log: .*{first['1']}_0_log.out", shown)
    assert re.search("done +shards 2, 3 of 3", shown)
    assert re.search("failed +the merge: .*shard 1/3 is missing", shown)
    assert "set up for 0" in Jobs.of(out).log(out, "1").read_text()

    assert "Submitted shard 1 of 3" in command(*words)
    until(idle)
    assert_same_bits(out, expected())
    assert sorted(path.name for path in out.parent.iterdir()) == [out.name, f"{out.name}.jobs"]
    assert command("status", out) == f"{out}: finished\n"
    assert "already finished" in command(*words)


def test_pre_emption_and_cancelling_in_a_hidden_partition(command, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "hidden")
    out = Path("100%just", "%a.nc")
    words = ["submit", *WORDS, "runs=10", f"out={out}", *SMALL, "cluster.tasks=2"]
    command(*words)
    assert not slurm("squeue", "-h")
    assert "Already in the queue: shards 1, 2 of 2" in command(*words)
    until(lambda: processes(out, "1/2") and processes(out, "2/2"))
    slurm("sbatch", "-p", "urgent", "-c", "8", "--mem=100", "-o", os.devnull, "--wrap", "true")
    until(lambda: attempts(out, 1) == attempts(out, 2) == 2)

    assert "Cancelled 3 jobs" in command("cancel", out)
    until(idle)
    assert "has no jobs in the queue" in command("cancel", out)
    assert {share.state for share in status(out).shards.values()} == {"stopped"}
    assert status(out).done > 0

    Path("gate").touch()
    command(*words)
    until(idle)
    assert_same_bits(out, expected())


def test_submitting_from_inside_a_job(command, monkeypatch):
    """The new tasks get other cores than this job's, and no variable beats a key."""
    for name, value in {"PARTITION": "nowhere", "ARRAY_INX": "7", "OUTPUT": os.devnull}.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    for name in ("DIR", "MAX_SIZE"):
        monkeypatch.delenv(f"JAX_COMPILATION_CACHE_{name}", raising=False)
    words = ["submit", *WORDS, "runs=10", "out=a.nc", *SMALL, "cluster.tasks=3"]
    words += ["cluster.partition=main", "cluster.max_running=2", "cluster.setup=env >> seen"]
    slurm("srun", "--cpus-per-task=1", "--mem-per-cpu=3G", sys.executable, "-m", "geopool", *words)
    out = Path("a.nc")
    until(lambda: processes(out, "1/3") and processes(out, "2/3"))
    assert status(out).shards[3][:2] == ("waiting", "JobArrayTaskLimit")
    Path("gate").touch()
    until(idle)
    assert_same_bits(out, expected())
    assert "JAX_COMPILATION_CACHE" not in Path("seen").read_text()


def test_the_merge_runs_on_a_partition_that_admits_only_gpu_jobs(command):
    words = ["cluster=gpu", "cluster.partition=gpu", "cluster.tasks=1"]
    command("submit", *WORDS, "out=a.nc", *SMALL, *words, "cluster.setup=export JAX_PLATFORMS=cpu")
    until(idle)
    shown = command("status", "a.nc")
    assert re.search("state +failed: device=gpu, but JAX finds no GPU", shown)
    assert re.search("failed +the merge: cannot merge", shown)


def test_running_out_of_time(command):
    words = ["submit", *WORDS, "runs=10", *SMALL, "cluster.tasks=1", "cluster.time=1m"]
    command(*words, "out=again.nc")
    command(*words, "out=once.nc", "cluster.requeues=0")
    until(lambda: attempts(Path("again.nc"), 1) >= 2)
    until(lambda: status(Path("once.nc")).shards[1].state == "failed")
    assert "ran out of time too often" in command("status", "once.nc")
    Path("gate").touch()
    until(idle)
    assert_same_bits("again.nc", expected())


def test_a_users_own_rule_and_a_search(command):
    Path("my rule.py").write_text(
        "def eager(log_p, log_likelihood, c):\n    return log_p + (1 + c) * log_likelihood\n"
    )
    own = {"update": "my rule.py:eager", "rounds": 20, "agents": [3, 4], "runs": 22}
    words = [f"{name}={value}".replace(", ", ",") for name, value in own.items()]
    command("submit", *words, "c=[0,1]", "out=sweep.nc", *SMALL)
    assert "shards 1, 2 of 2" in command("submit", "tune", *words, "out=tune.nc", *SMALL)
    assert "of 2 searches" in command("status", "tune.nc")
    until(idle)
    assert_same_bits("sweep.nc", geopool.sweep(**own, c=[0, 1]))
    xr.testing.assert_equal(xr.load_dataset("tune.nc"), geopool.tune(**own))
    assert not list(Path().glob("*.checkpoint"))


def test_samples_that_stop_early(command):
    keys = {"model": f"{sweep_models.__file__}:DRAWS", "samples": 16, "size": "0.1..9:log"}
    keys |= {"shift": "0..1", "runs": 300, "lanes": 32, "until": "shift=1 vs shift=0"}
    words = [f"{name}={value}" for name, value in keys.items()]
    assert "shards 1 to 8 of 8" in command("submit", *words, "out=a.nc", *SMALL)
    until(idle)
    assert_same_bits("a.nc", geopool.sweep(**keys))


def test_a_model_edited_in_the_queue_is_not_run(command):
    shutil.copy(Path(__file__).with_name("sweep_models.py"), "model.py")
    edit = "cluster.setup=echo '# edited' >> model.py"
    command("submit", "model=model.py:NOISE", "out=a.nc", *SMALL, "cluster.tasks=1", edit)
    until(idle)
    assert "no longer what was submitted" in command("status", "a.nc")
    assert status(Path("a.nc")).done == 0


def test_a_refusal_by_slurm_is_one_line(command):
    said = command("submit", *WORDS, "out=a.nc", "cluster.partition=nowhere", code=1)
    assert re.fullmatch("geopool: sbatch refused the job: .*nowhere.*\n", said)
