"""Run the experiments of docs/findings.md, and rewrite that page's numbers and the docs' figures.

Results stay in outputs/findings and are reused. Delete them after changing a model or experiment.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

from cogapp import Cog

from geopool.cache import use_compilation_cache

PAGE = Path(__file__).resolve().parent.parent / "docs" / "findings.md"


def main() -> None:
    use_compilation_cache()
    from studies import PARTS, text_of  # noqa: PLC0415 (JAX reads the cache's settings on import)

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="all by default")
    chosen = parser.parse_args().parts or PARTS
    cog = Cog()
    cog.options.defines["write"] = partial(text_of, chosen)
    sys.exit(cog.main(["cog", "-r", "-c", "--verbosity=0", "-p", "import cog", str(PAGE)]))


if __name__ == "__main__":
    main()
