"""scripts/run.py, in a project that asks for a Python that only a made-up one can be."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

NEW_PYTHON = """#!/bin/sh
PATH=/usr/bin:/bin
case "$2 $3" in
"venv --clear") rm -rf "$4"; mkdir -p "$4/bin"; cp "$0" "$4/bin/python"; echo made ;;
"pip install") echo installed ;;
hello*) echo hello ;;
esac
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the script, with nothing on PATH but the folder `bin`."""
    monkeypatch.chdir(tmp_path)
    for folder in ("scripts", "bin"):
        Path(folder).mkdir()
    script = shutil.copy(Path(__file__).parents[1] / "scripts/run.py", "scripts")
    Path("pyproject.toml").write_text('requires-python = ">=3.99"\n')
    command = [sys.executable, script, "python", "say", "hello"]
    env = {"PATH": str(tmp_path / "bin")}
    return lambda: subprocess.run(command, env=env, capture_output=True, text=True)


def program(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    Path(name).chmod(0o755)


def test_an_old_python_gets_one_line_and_makes_nothing(run):
    done = run()
    assert done.returncode == 1
    assert done.stderr.startswith("geopool needs Python 3.99 or later.")
    assert done.stderr.count("\n") == 1
    assert not Path(".venv").exists()


@pytest.mark.parametrize("left", ["nothing", "an old Python", "a removed Python", "no pip"])
def test_a_newer_python_on_path_replaces_whatever_was_left(run, left):
    program("bin/python3.98", "#!/bin/sh\nexit 127\n")
    program("bin/python3.99", NEW_PYTHON)
    if left == "no pip":
        program(".venv/bin/python", '#!/bin/sh\n[ "$2" != pip ]\n')
    elif left != "nothing":
        Path(".venv/bin").mkdir(parents=True)
        Path(".venv/bin/python").symlink_to(sys.executable if "old" in left else "removed")
    assert run().stdout.split() == ["made", "installed", "hello"]
    assert run().stdout.split() == ["hello"]

    Path("pyproject.toml").write_text('requires-python = ">=3.99"\n# edited\n')
    assert run().stdout.split() == ["installed", "hello"]
