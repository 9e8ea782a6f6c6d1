"""Short tables as LaTeX or Markdown, for a paper."""

__lazy_modules__ = ["tabulate"]

import re
from pathlib import Path

from tabulate import tabulate

from geopool.files import require_suffix, writing
from geopool.tables.printing import Listing, printable

SUFFIXES = (".tex", ".md")

_SIZES = {"normalsize": 5, "small": 4.65, "footnotesize": 4.25, "scriptsize": 4, "tiny": 3.4}
"""LaTeX's sizes of type, each with the width of a digit in points."""
_PAGE, _GAP = 345, 6
"""In points: the width of a plain article's text, and the gap between columns."""
_BREAK = re.compile(r"(?<==) *| +")
"""Where a heading goes on in a new line, so as not to widen its column."""
_LATEX = {x: f"\\{x}" for x in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row, either would be read as part of the line break before it.
    "*": "{*}",
    "±": r"$\pm$",
}


def write_listing(listing: Listing, path: str | Path, overwrite: bool) -> None:
    """Write a table, with its title and notes, in the form that the file's name asks for."""
    latex = require_suffix(path, SUFFIXES) == ".tex"
    plain = _for_latex if latex else _for_markdown
    header, *rows = ([*map(plain, row)] for row in (listing.header, *listing.rows))
    if latex:
        header = [r"\shortstack[r]{" + _BREAK.sub(r"\\\\", x) + "}" for x in header]
    form = "latex_raw" if latex else "pipe"
    table = tabulate(rows, header, form, stralign="right", disable_numparse=True)
    title, notes = plain(listing.title), " ".join(map(plain, listing.notes))
    if latex:
        name = re.sub(r"[^A-Za-z0-9]+", "-", Path(path).stem)
        parts = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{title}. {notes}}}",
            rf"\label{{tab:{name}}}",
            rf"\{_size(listing)}\setlength{{\tabcolsep}}{{{_GAP // 2}pt}}",
            table,
            r"\end{table}",
        ]
    else:
        parts = [f"{title}:", "", table, "", notes]
    with writing(path, overwrite) as beside:
        beside.write_text("\n".join(parts) + "\n", "utf-8")


def _size(listing: Listing) -> str:
    """The largest size of type in which a table fits the page, or else the smallest."""
    header = [max(_BREAK.split(x), key=len) for x in listing.header]
    widths = [max(map(_digits_wide, column)) for column in zip(header, *listing.rows, strict=True)]
    room = (_PAGE - _GAP * len(widths)) / sum(widths)
    return next((size for size, digit in _SIZES.items() if digit <= room), "tiny")


def _digits_wide(words: str) -> float:
    thin, wide = (sum(map(words.count, letters)) for letters in (" .,_fijlrt", "=±-mw"))
    return len(words) - 0.35 * thin + 0.55 * wide


def _for_latex(words: str) -> str:
    escaped = printable(words).translate(str.maketrans(_LATEX))
    return re.sub(r"(?<![^ (=])-(?=\d)", "$-$", escaped)  # A hyphen is no minus sign.


def _for_markdown(words: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", printable(words))
