import base64

import pytest

from runner.report import render
from tests.report import browser, scenarios

pytestmark = pytest.mark.real

ATTACK = "\"'></title></style></text></svg><script>ran=1</script><img src=x onerror=ran=1>"
UNFOLD = "document.querySelectorAll('details').forEach(each => each.open = true)"
# Text in a chart can leave the page, or cover other text, without making it scroll.
MISPLACED_TEXT = """{
  const shown = [...document.querySelectorAll('svg text')]
    .map(text => [text.textContent, text.getBoundingClientRect()]).filter(([, box]) => box.width);
  const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1
    && a.top < b.bottom - 3 && b.top < a.bottom - 3;
  shown.filter(([, box]) => box.left < 0 || box.right > innerWidth
    || shown.some(([, other]) => other !== box && meet(box, other))).map(([text]) => text)
}"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with browser.chromium(tmp_path_factory.mktemp("profile")) as opened:
        # The page's own policy would hide a fault in its escaping, or a link to another file.
        opened.call("Page.setBypassCSP", enabled=True)
        yield opened


@pytest.fixture
def show(page, tmp_path):
    def load(found, **view):
        path = tmp_path / "report.html"
        path.write_text(found if isinstance(found, str) else render(found, "html"), "utf-8")
        page.open(path, **view)
        return path

    return load


def style(page, selector, name):
    return page.evaluate(f"getComputedStyle(document.querySelector('{selector}')).{name}")


@pytest.mark.parametrize("scenario", scenarios.ALL)
def test_the_page_fits_any_screen_and_asks_for_nothing(page, show, scenario):
    html = render(scenario(), "html")
    for width in (375, 700, 1100):
        path = show(html, width=width)
        page.evaluate(UNFOLD)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(MISPLACED_TEXT) == []
        assert page.requests() == [path.as_uri()]


def test_the_browser_would_notice_a_script_and_a_request(page, show):
    path = show(render(scenarios.totals(), "html").replace("</h1>", ATTACK))
    assert page.evaluate("window.ran") == 1
    assert path.with_name("x").as_uri() in page.requests()


@pytest.mark.parametrize("place", scenarios.hostile())
def test_names_and_log_text_stay_plain_text(page, show, place):
    path = show(scenarios.hostile(ATTACK + scenarios.HOSTILE)[place], width=375)
    assert page.evaluate("[window.ran, document.querySelectorAll('script, img').length]") == [
        None,
        0,
    ]
    assert page.requests() == [path.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    text = page.evaluate("document.documentElement.textContent")
    assert f"{ATTACK}[bold]<script>$x$ a|b =1+1 :smile:" in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_target_keeps_its_own_colour_and_shape_throughout(page, show, scheme):
    show(scenarios.nine_machines(), scheme=scheme)
    found = page.evaluate("""
      [...document.querySelectorAll('.name:has(use), .end, .row:has(.mark), .mark:has(title)')]
        .map(each => {
          const mark = each.querySelector('.mark') || each.querySelector('use') || each;
          const name = (each.querySelector('.name') || each).textContent.split(':')[0];
          return [name, getComputedStyle(mark).fill, mark.getAttribute('href')];
        })""")
    assert len(found) > 9 * 5
    assert len(set(map(tuple, found))) == 9
    assert [len(set(column)) for column in zip(*found, strict=True)] == [9, 9, 9]


def test_charts_follow_dark_mode_but_print_on_white(page, show):
    def brightness(**view):
        show(scenarios.priced(), **view)
        colours = style(page, "body", "backgroundColor"), style(page, ".plot .label", "fill")
        return ["light" if int(colour.split(",")[1]) > 128 else "dark" for colour in colours]

    assert brightness(scheme="light") == ["light", "dark"]
    assert brightness(scheme="dark") == ["dark", "light"]
    assert brightness(scheme="dark", media="print") == ["light", "dark"]


def test_print_unfolds_the_tables(page, show):
    visible = "document.querySelector('details table').checkVisibility()"
    show(scenarios.nine_machines())
    assert not page.evaluate(visible)
    show(scenarios.nine_machines(), media="print")
    assert page.evaluate(visible)
    assert base64.b64decode(page.call("Page.printToPDF")["data"]).startswith(b"%PDF")
