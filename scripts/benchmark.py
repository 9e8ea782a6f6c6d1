"""Time geopool, beside a yardstick program if one is given, and print a Markdown table."""

import argparse
import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path

import benchmarks
from benchmarks.harness import Bench


def main() -> None:
    parts = [part.name for part in pkgutil.iter_modules(benchmarks.__path__)]
    parts.remove("harness")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--yardstick", type=Path, help="a program that prints its runs per second")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no part is called {unknown.pop()}")
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), args.yardstick and args.yardstick.resolve())
        for part in args.parts or parts:
            import_module(f"benchmarks.{part}").run(bench)


if __name__ == "__main__":
    main()
