"""Short tables as LaTeX or Markdown, for a paper."""

__lazy_modules__ = ["tabulate"]

import re
from pathlib import Path

from tabulate import tabulate

from geopool.files import require_suffix, writing
from geopool.tables.printing import Listing, printable

SUFFIXES = (".tex", ".md")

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
    form = "latex_raw" if latex else "pipe"
    table = tabulate(rows, header, form, stralign="right", disable_numparse=True)
    title, notes = plain(listing.title), " ".join(map(plain, listing.notes))
    if latex:
        parts = (
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{title}. {notes}}}",
            table,
            r"\end{table}",
        )
    else:
        parts = f"{title}:", "", table, "", notes
    with writing(path, overwrite) as beside:
        beside.write_text("\n".join(parts) + "\n", "utf-8")


def _for_latex(words: str) -> str:
    escaped = printable(words).translate(str.maketrans(_LATEX))
    return re.sub(r"(?<![^ (=])-(?=\d)", "$-$", escaped)  # A hyphen is no minus sign.


def _for_markdown(words: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", printable(words))
