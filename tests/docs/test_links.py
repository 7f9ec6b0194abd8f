"""Every link of the manual, and every mention of a page in the source, leads somewhere."""

import re

import pytest

from tests.docs.pages import PAGES, ROOT, anchors, links, name_of

SOURCE_FOLDERS = ("runner", "images", "benchmarks", "jobs", "scripts", "tests")
MENTION = re.compile(r"\bdocs/[\w/.-]+\.(?:md|json)\b(?:#[\w-]+)?")


def is_broken(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return not target.exists() or bool(anchor and anchor not in anchors(target))


def local_links(page):
    return [link for link in links(page) if "://" not in link]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_each_link_leads_to_a_file_and_a_heading(page):
    assert [link for link in local_links(page) if is_broken(link, page)] == []


def test_a_missing_page_or_heading_counts_as_broken():
    page = ROOT / "docs/probe.md"
    assert is_broken("nowhere.md", page)
    assert is_broken("gpu.md#nowhere", page)
    assert not is_broken("#--diagnose", page)


def test_each_page_that_a_message_or_comment_names_exists():
    files = [path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*")]
    sources = [path for path in files if path.suffix in (".py", ".sh", ".yaml", ".html", ".jinja")]
    texts = [path.read_text("utf-8", "replace") for path in (*sources, ROOT / "Makefile")]
    mentions = {mention for text in texts for mention in MENTION.findall(text)}
    assert "docs/method.md" in mentions
    assert [mention for mention in mentions if is_broken(mention, ROOT / "README.md")] == []


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    linked = {ROOT / link.partition("#")[0] for link in local_links(readme)}
    assert [name_of(page) for page in others if page not in linked] == []
