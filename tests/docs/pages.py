"""Reads the manual as GitHub shows it."""

import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name_of(page):
    return str(page.relative_to(ROOT))


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def links(page):
    inline = [child for token in _tokens(page) for child in token.children or ()]
    return [link for child in inline if (link := child.attrs.get("href", child.attrs.get("src")))]


def anchors(page):
    tokens = _tokens(page)
    titles = [tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def blocks(page, language):
    return [t.content for t in _tokens(page) if t.type == "fence" and t.info == language]
