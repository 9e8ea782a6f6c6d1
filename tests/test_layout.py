"""The layers of docs/design.md, which pyproject.toml states as import-linter's contracts."""

import subprocess
import sys
import tomllib
from pathlib import Path

from importlinter.cli import lint_imports

PROJECT = Path(__file__).parent.parent


def test_each_layer_imports_only_from_those_below_it():
    assert lint_imports(str(PROJECT / "pyproject.toml"), no_cache=True) == 0


def test_every_package_is_in_the_wheel():
    listed = tomllib.loads((PROJECT / "pyproject.toml").read_text())["tool"]["setuptools"]
    folders = (path.parent.relative_to(PROJECT / "src") for path in PROJECT.glob("src/**/*.py"))
    assert {".".join(folder.parts) for folder in folders} <= {*listed["packages"]}


def test_looking_after_a_result_needs_no_jax():
    program = "import sys, geopool.cli.managing; print({'jax', 'xarray'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"set()\n"
