"""The parts of docs/findings.md.

A part runs its experiment, draws its figure, and yields its paragraphs and tables. It asserts what
its words claim, so a result that no longer bears them out stops the script.
"""

import sys
import textwrap
from collections.abc import Container

from studies import community, coverage, evolution, field, illustrations, searches

PARTS = {
    part.__name__: part
    for module in (community, evolution, searches, field, coverage, illustrations)
    for part in module.PARTS
}


def text_of(chosen: Container[str], name: str, previous: str) -> str:
    """A part's Markdown, which is the `previous` text unless the part is among the `chosen`."""
    if name not in chosen:
        return previous
    print(name, file=sys.stderr)
    blocks = (x if x.startswith("|") else _wrapped(x) for x in PARTS[name]())
    return "".join(f"\n{block}\n" for block in blocks) + "\n"


def _wrapped(paragraph: str) -> str:
    return textwrap.fill(" ".join(paragraph.split()), 100, break_on_hyphens=False)
