"""Running geopool's commands, in this process and in others."""

import os
import subprocess
import sys
import time

import numpy as np
import xarray as xr


def start(*words, code=None, **variables):
    """Start a command in another process, after any `code` of the test's own."""
    program = f"import sys\n{code or ''}\nfrom geopool.cli.main import start\nsys.exit(start())"
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, words)],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """A process's exit status and its errors."""
    try:
        errors = process.communicate(timeout=300)[1]
    finally:
        process.kill()
    assert "Traceback" not in errors, errors
    return process.returncode, errors


def wait_for(condition, seconds=180, pause=0.002):
    """The condition's value, once it is true."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return value


def assert_same_bits(path, expected):
    """The result at `path` has the very numbers and coordinates of `expected`."""
    found = xr.load_dataset(path)
    xr.testing.assert_equal(found, expected)
    for name, variable in expected.data_vars.items():
        assert found[name].dtype == variable.dtype
        assert found[name].values.tobytes() == np.ascontiguousarray(variable).tobytes()
