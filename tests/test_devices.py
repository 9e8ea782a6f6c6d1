"""Choosing devices, with a made-up plugin that fails inside JAX where the real one does."""

import json
import os
import subprocess
import sys
from importlib.metadata import entry_points

import pytest

from geopool.devices import cores

PLUGIN = """
import os
from jax.extend.backend import register_backend_factory

def fail():
    raise RuntimeError(os.environ["REASON"])

def initialize():
    if os.environ["STAGE"] == "checks":
        fail()
    register_backend_factory("cuda", fail, priority=500, fail_quietly=False)
"""

PROGRAM = """
import json, pathlib
from jax._src import hardware_utils
from geopool import GeopoolError, devices

devices.DEVICE_FOLDER = pathlib.Path()
hardware_utils.has_visible_nvidia_gpu = pathlib.Path("nvidiactl").exists

def outcome(kind):
    try:
        return devices.find_devices(kind)[0].platform
    except GeopoolError as error:
        return str(error)

print(json.dumps([outcome(kind) for kind in ("cpu", "auto", "gpu")]))
"""

CARD = ["nvidiactl", "nvidia0"]
OLD_DRIVER = "cuInit(0) failed:\nCUDA_ERROR_INSUFFICIENT_DRIVER"


def outcomes(folder, files, stage="checks", reason=OLD_DRIVER, **variables):
    """What `cpu`, `auto` and `gpu` give, in a new process on a machine with these device files."""
    if entry_points(group="jax_plugins"):
        pytest.skip("a real plugin would load beside the made-up one")
    (folder / "plugin.py").write_text(PLUGIN)
    (package := folder / "plugin-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: plugin\n")
    (package / "entry_points.txt").write_text("[jax_plugins]\nxla_cuda13 = plugin\n")
    for name in files:
        (folder / name).touch()
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "CUDA_"))}
    env = plain | {"STAGE": stage, "REASON": reason} | variables
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.stderr == ""
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("stage", "reason"), [("checks", OLD_DRIVER), ("client", "No visible GPU devices.")]
)
def test_a_gpu_that_cannot_start_is_an_error_with_the_reason(tmp_path, stage, reason):
    cpu, auto, gpu = outcomes(tmp_path, CARD, stage, reason)
    assert cpu == "cpu"
    assert auto == gpu
    assert auto.endswith(" ".join(f"{reason}). device=cpu runs on the cores".split()))


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        pytest.param([], {}, id="login node"),
        pytest.param(CARD, {"reason": "CUDA_ERROR_NO_DEVICE"}, id="cards of other jobs"),
        pytest.param(CARD, {"CUDA_VISIBLE_DEVICES": ""}, id="cards hidden"),
        pytest.param(CARD, {"JAX_PLATFORMS": "cpu"}, id="cores asked for"),
    ],
)
def test_a_machine_with_no_card_for_us_uses_its_cores(tmp_path, files, settings):
    cpu, auto, gpu = outcomes(tmp_path, files, **settings)
    assert cpu == auto == "cpu"
    assert "JAX finds no GPU" in gpu
    assert settings.get("reason", "INSUFFICIENT_DRIVER") in gpu


def test_a_setting_that_leaves_no_cores_is_named(tmp_path):
    cpu, _, _ = outcomes(tmp_path, [], JAX_PLATFORMS="cuda")
    assert cpu.startswith("JAX cannot use the cores with JAX_PLATFORMS=cuda")


@pytest.mark.parametrize(("given", "count"), [("4", 4), ("200", 64), ("", 64)])
def test_a_job_that_is_not_bound_keeps_to_its_cores(monkeypatch, given, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", given)
    assert cores() == count
