"""One colour and one shape for each target, throughout the page."""

from collections.abc import Mapping
from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size

from runner.analysis import Report
from runner.text import printable

# Each pair is for a light and a dark page. They are Okabe and Ito's colour-blind-safe set without
# its yellow, then Paul Tol's wine and olive.
COLOURS = (
    ("#0072b2", "#3d96e0"),
    ("#d55e00", "#f0782a"),
    ("#009e73", "#1fb88c"),
    ("#cc79a7", "#e6a3c8"),
    ("#e69f00", "#f5c242"),
    ("#56b4e9", "#a3dcff"),
    ("#33373d", "#e6e8eb"),
    ("#882255", "#c2508a"),
    ("#999933", "#99993d"),
)
# SVG paths. With one more shape than colours, 90 targets each have their own pair.
SHAPES = (
    "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0z",
    "M-4-4h8v8h-8z",
    "M0-5.3L5.2 4H-5.2z",
    "M0-5.6L5.2 0 0 5.6-5.2 0z",
    "M0 5.3L5.2-4H-5.2z",
    "M-1.7-5h3.4v3.3H5v3.4H1.7V5h-3.4V1.7H-5v-3.4h3.3z",
    "M0-6l1.7 3.9 4.1.4-3.1 2.8.9 4.1L0 3.1l-3.6 2.1.9-4.1-3.1-2.8 4.1-.4z",
    "M5.3 0L-4 5.2V-5.2z",
    "M-2.4-4.8L0-2.4l2.4-2.4 2.4 2.4L2.4 0l2.4 2.4-2.4 2.4L0 2.4l-2.4 2.4-2.4-2.4L-2.4 0l-2.4-2.4z",
    "M-5.3 0L4 5.2V-5.2z",
)
MAX_LABEL_WIDTH = 22  # A judgement: a longer label would take too much of a chart's width.


@dataclass(frozen=True)
class Style:
    label: str
    colour: int
    shape: int

    @property
    def short_label(self) -> str:
        return shorten(self.label, MAX_LABEL_WIDTH)


Styles = Mapping[str, Style]
"""Each target's style, by its name."""


def assign_styles(report: Report) -> Styles:
    labels = {name: t.label for case in report.cases for name, t in case.targets.items()}
    return {
        name: Style(label, index % len(COLOURS), index % len(SHAPES))
        for index, (name, label) in enumerate(labels.items())
    }


def shorten(text: str, max_width: int) -> str:
    """Cuts the middle out of a long text, since long names tend to differ at their ends."""
    text = printable(text)
    if cell_len(text) <= max_width:
        return text
    head, tail = (set_cell_size(end, (max_width - 1) // 2).rstrip() for end in (text, text[::-1]))
    return f"{head}…{tail[::-1]}"
