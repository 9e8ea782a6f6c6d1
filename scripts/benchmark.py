"""Time geopool beside the yardstick, which needs the `benchmark` extra, and print a table."""

import argparse
import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path

import benchmarks
from benchmarks.harness import Bench

YARDSTICK = Path(__file__).parent / "benchmarks" / "yardstick.py"


def main() -> None:
    modules = {module.name for module in pkgutil.iter_modules(benchmarks.__path__)}
    parts = sorted(modules - {"harness", "yardstick"})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--yardstick", type=Path, default=YARDSTICK, help="another program to beat")
    parser.add_argument("--before", type=Path, help="the Python of an installed geopool 0.1.0")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no part is called {unknown.pop()}")
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(
            Path(folder), args.yardstick.resolve(), args.before and args.before.absolute()
        )
        for part in args.parts or parts:
            import_module(f"benchmarks.{part}").run(bench)


if __name__ == "__main__":
    main()
