"""What is asserted is what a GitHub-flavoured parser reads in the text."""

import re

import pytest
from markdown_it import MarkdownIt

from runner.report import render
from runner.text import printable
from tests.analysis.build import report, walls
from tests.report import scenarios

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MARKUP = ["*a*", "_a_", "`a", "a``b", "[a](b)", "<b>", "&amp;", "~~a~~", r"a\|b", "a\\", "$x$"]
# GitHub makes something of these wherever they are not code.
FOUND_BY_GITHUB = ["@octocat", "#1", "GH-1", ":smile:", "$x$", "www.example.test", "http://a.test"]


def parsed(found):
    return PARSER.parse(render(found, "markdown"))


def spans(tokens):
    return [span for token in tokens for span in token.children or ()]


def lines(tokens):
    return ["".join(span.content for span in t.children) for t in tokens if t.children]


def shape(tokens):
    kinds = [t.type for t in [*tokens, *spans(tokens)]]
    return [kind for kind in kinds if kind not in ("text", "code_inline")]


def test_two_totals_give_a_short_comment():
    assert render(scenarios.totals(), "markdown").splitlines()[:11] == [
        "### Imported results",
        "",
        "**gpu is 2.61x faster than cpu, so use gpu.**",
        "",
        "The whole job takes 2 min 31 s on gpu and 6 min 34 s on cpu.  ",
        "gpu is worth it at up to 2.6 times the price of cpu.",
        "",
        "| Imported results | whole job |",
        "|:--|--:|",
        "| cpu | 6 min 34 s |",
        "| gpu | 2 min 31 s |",
    ]


def test_findings_and_failures_are_never_folded_away():
    shown = render(scenarios.failed(), "markdown").split("<details>")[0]
    for text in ("2 runs of old failed", "No module named 'cv2'", "`wrong-device`", "set aside"):
        assert text in shown


def test_code_in_a_remedy_stays_code():
    assert "folders with `runner report A B`." in render(scenarios.priced(), "markdown")


def test_a_large_sweep_folds_its_tables_and_fits_a_comment():
    points = [{"size": str(n)} for n in range(500)]
    sides = {"a": [walls(2, 2.1)] * 500, "b": [walls(1, 1.1)] * 500}
    text = render(report(sides, sweep=points, prices={"a": 1, "b": 3}), "markdown")
    assert len(text.split("<details>")[0].splitlines()) < 30
    assert len(text) < 65_536
    assert "more rows" in text


@pytest.mark.parametrize("place", scenarios.hostile())
def test_names_and_log_text_stay_plain_text(place):
    tokens = parsed(scenarios.hostile()[place])
    assert shape(tokens) == shape(parsed(scenarios.hostile("name")[place]))
    text = "".join([*lines(tokens), *(t.content for t in tokens if t.type == "fence")])
    assert "[bold]<script>$x$ a|b =1+1 :smile:" in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("name", [*MARKUP, "-", "1.", "+ a", "> a", "# a", "```", "<!--"])
def test_a_name_that_looks_like_markup_is_shown_as_typed(name):
    tokens = parsed(scenarios.full(gpu_name=name))
    assert shape(tokens) == shape(parsed(scenarios.full()))
    assert printable(name) in lines(tokens)
    assert f"{name} is worth it at up to 2.6 times the price of cpu" in lines(tokens)[2]


@pytest.mark.parametrize("name", FOUND_BY_GITHUB)
def test_a_name_mentions_nobody_and_links_nowhere(name):
    holding = [
        span.type for span in spans(parsed(scenarios.full(gpu_name=name))) if name in span.content
    ]
    assert set(holding) == {"code_inline"}


def test_a_log_cannot_close_its_fence():
    fences = [t.content for t in parsed(scenarios.failed("```")) if t.type == "fence"]
    assert re.search("Traceback.*\n```\n", fences[0], re.DOTALL)
