"""Run the `sh` and `python` blocks of the docs, each page in an empty folder with the examples."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def as_program(page: Path) -> str:
    """A page's blocks as one Python program."""
    steps = [
        code if language == "python" else f"_shell(['bash', '-euc', {code!r}])"
        for language, code in BLOCK.findall(page.read_text("utf-8"))
    ]
    return "\n".join(["from subprocess import check_call as _shell", *steps])


def passes(page: Path) -> bool:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(PROJECT / "examples", Path(folder) / "examples")
        done = subprocess.run(
            [sys.executable, "-c", as_program(page)],
            cwd=folder,
            env=os.environ | {"PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
    print(f"{page.name}: FAILED\n{done.stdout}" if done.returncode else f"{page.name}: ok")
    return not done.returncode


if __name__ == "__main__":
    pages = [*map(Path, sys.argv[1:])] or [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]
    with ThreadPoolExecutor(2) as pool:
        sys.exit(not all(list(pool.map(passes, pages))))
