"""The manual's links and figures. scripts/check_docs.py runs its examples."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt
from markdown_it.token import Token

PROJECT = Path(__file__).parent.parent
DOCS = PROJECT / "docs"
PAGES = sorted([*PROJECT.glob("*.md"), *DOCS.glob("*.md")])


def tokens(page: Path) -> list[Token]:
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def anchors(page: Path) -> set[str]:
    """The headings' anchors, as GitHub spells them."""
    parsed = tokens(page)
    titles = (parsed[at + 1].content for at, x in enumerate(parsed) if x.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page: Path) -> Iterator[tuple[Path, str]]:
    """The file and the anchor of each link or image within the project."""
    for token in (x for block in tokens(page) for x in block.children or ()):
        if target := token.attrs.get("href") or token.attrs.get("src"):
            url = urlsplit(str(target))
            if not url.scheme:
                yield (page.parent / url.path if url.path else page).resolve(), url.fragment


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    broken = [
        (file.name, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    assert {x.resolve() for x in DOCS.glob("*.md")} <= {x for x, _ in links(PROJECT / "README.md")}


def test_every_figure_is_shown():
    shown = {file for page in PAGES for file, _ in links(page)}
    assert {x.resolve() for x in DOCS.glob("figures/*")} <= shown


def test_every_experiment_is_listed():
    listed = re.findall(r"`(\w+)`", (DOCS / "experiments.md").read_text("utf-8"))
    assert {x.stem for x in PROJECT.glob("conf/experiment/*.yaml")} <= set(listed)


def test_checking_the_docs_runs_no_experiment_of_the_findings():
    languages = {x.info for x in tokens(DOCS / "findings.md") if x.type == "fence"}
    assert languages == {"console"}
