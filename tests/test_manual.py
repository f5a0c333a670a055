"""The manual's links lead somewhere, and its indexes are whole."""

import re
from pathlib import Path

import pytest

from mdopt.io.examples import descriptions

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / (file or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_indexes_list_every_page_and_example():
    index = prose(ROOT / "README.md").partition("## Documentation")[2]
    assert [page.name for page in PAGES if f"(docs/{page.name})" not in index] == []
    table = prose(ROOT / "docs" / "first-fit.md").partition("## The examples")[2]
    assert [name for name in descriptions() if f"`{name}`" not in table] == []
