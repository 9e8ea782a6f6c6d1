"""Run a command in the project's virtual environment, which is set up on first use.

usage: python3 scripts/run.py COMMAND [ARGUMENT ...]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
ENVIRONMENT = PROJECT / ".venv"


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    programs = ENVIRONMENT / "bin"
    wanted, installed = (PROJECT / "pyproject.toml").read_bytes(), ENVIRONMENT / "pyproject.toml"
    if not installed.exists() or installed.read_bytes() != wanted:
        print(f"Installing geopool in {ENVIRONMENT} ...", file=sys.stderr)
        venv.create(ENVIRONMENT, symlinks=True, with_pip=True)
        install = ["install", "--quiet", "--disable-pip-version-check", "-e", f"{PROJECT}[dev]"]
        if subprocess.run([programs / "python", "-m", "pip", *install]).returncode:
            sys.exit("The installation failed.")
        installed.write_bytes(wanted)
    os.environ["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    os.execvp(sys.argv[1], sys.argv[1:])


if __name__ == "__main__":
    main()
