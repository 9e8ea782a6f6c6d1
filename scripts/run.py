"""Run a command in the project's virtual environment, which is set up on first use.

usage: python3 scripts/run.py COMMAND [ARGUMENT ...]
"""

# Old Pythons must get as far as finding a newer one, so this file keeps to the syntax of 3.6.

import os
import re
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
ENVIRONMENT = PROJECT / ".venv"
PYTHON = ENVIRONMENT / "bin" / "python"
SETTINGS = (PROJECT / "pyproject.toml").read_bytes()
OLDEST = re.search(rb'requires-python = ">=([\d.]+)"', SETTINGS)[1].decode()


def succeeds(*command):
    """Whether a command can be run and ends well. It shows nothing."""
    try:
        return not subprocess.call(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    except OSError:
        return False


def new_enough(python):
    """Whether a Python works, and is one that geopool supports. A pyenv shim may not work."""
    oldest = tuple(map(int, OLDEST.split(".")))
    return succeeds(python, "-c", f"import sys; sys.exit(sys.version_info < {oldest})")


def find_python():
    """This Python if it will do, or else the first on PATH that will."""
    folders = map(Path, os.get_exec_path())
    others = (path for folder in folders for path in sorted(folder.glob("python3*")))
    named = (path for path in others if re.fullmatch(r"python3(\.\d+)?", path.name))
    for python in (sys.executable, *named):
        # The environment's own Python is about to be removed.
        if ENVIRONMENT not in Path(python).parents and new_enough(python):
            return python
    this = sys.version.split()[0]
    sys.exit(f"geopool needs Python {OLDEST} or later. This is {this}, and PATH has no newer one.")


def install():
    """Install the project, in a new environment if the present one is too old or half made."""
    usable = new_enough(PYTHON) and succeeds(PYTHON, "-m", "pip", "--version")
    python = PYTHON if usable else find_python()
    print(f"Installing geopool in {ENVIRONMENT} ...", file=sys.stderr)
    # Without --clear, venv would keep the links to the Python that first made the folder.
    if not usable and subprocess.call([python, "-m", "venv", "--clear", ENVIRONMENT]):
        sys.exit(f"{python} could not make a virtual environment.")
    options = ["--quiet", "--disable-pip-version-check"]
    if subprocess.call([PYTHON, "-m", "pip", "install", *options, "-e", f"{PROJECT}[dev]"]):
        sys.exit("The installation failed.")


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    installed = ENVIRONMENT / "pyproject.toml"
    if not (PYTHON.exists() and installed.exists() and installed.read_bytes() == SETTINGS):
        install()
        installed.write_bytes(SETTINGS)
    os.environ["PATH"] = f"{PYTHON.parent}{os.pathsep}{os.environ['PATH']}"
    try:
        os.execvp(sys.argv[1], sys.argv[1:])
    except OSError as error:
        sys.exit(f"Cannot run {sys.argv[1]}: {error.strerror}")


if __name__ == "__main__":
    main()
