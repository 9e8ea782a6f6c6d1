"""Run the `sh` and `python` blocks of the docs, each page in an empty folder with the examples.

Pages share two processes, and so do their plain commands. Starting one for each would cost more
in imports and tracing than all the examples do.
"""

import gc
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

from geopool.cache import use_compilation_cache
from geopool.cli.main import main

PROJECT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
PLAIN = re.compile(r"geopool [^$`*|&;<>(){}]*")
"""A command for which a shell would only split words and remove quotes."""


def run_shell(code: str) -> None:
    lines = code.replace("\\\n", " ").splitlines()
    if all(map(PLAIN.fullmatch, lines)):
        statuses = [main(shlex.split(line, comments=True)[1:]) for line in lines]
    else:
        done = subprocess.run(["bash", "-euc", code], capture_output=True, text=True)
        print(done.stdout, done.stderr)
        statuses = [done.returncode]
    if any(statuses):
        raise RuntimeError(f"this block failed:\n{code}")


def run_page(page: Path) -> None:
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, names)
        else:
            run_shell(code)


def passes(page: Path) -> bool:
    with tempfile.TemporaryDirectory() as folder, chdir(folder), io.StringIO() as output:
        shutil.copytree(PROJECT / "examples", "examples")
        try:
            with redirect_stdout(output), redirect_stderr(output):
                run_page(page)
        except (Exception, SystemExit):
            print(f"{page.name}: FAILED\n{output.getvalue()}{traceback.format_exc()}", flush=True)
            return False
    print(f"{page.name}: ok", flush=True)
    return True


if __name__ == "__main__":
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    use_compilation_cache()
    named = [Path(name).resolve() for name in sys.argv[1:]]
    pages = named or [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
    with ProcessPoolExecutor(2, initializer=gc.set_threshold, initargs=(200_000,)) as pool:
        sys.exit(not all(list(pool.map(passes, pages))))
