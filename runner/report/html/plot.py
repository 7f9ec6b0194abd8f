"""What the template draws in a chart with two axes. Positions are in percent, from the top left."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from rich.cells import cell_len

from runner.report.html.axes import Axis
from runner.report.html.looks import Look

Point = tuple[float, float]

# A page with more charts of one kind would be too heavy to open; the CSV has the rest.
MAX_PLOTS = 60
HEIGHT_PIXELS = 280
LETTER_PIXELS = 7


@dataclass(frozen=True)
class Line:
    look: Look | None
    path: str
    dashed: bool = False


@dataclass(frozen=True)
class Mark:
    look: Look
    x: float
    y: float
    hollow: bool = False
    tip: str = ""


@dataclass(frozen=True)
class Band:
    start: float
    end: float
    text: str


@dataclass(frozen=True)
class Label:
    look: Look
    x: float
    y: float
    side: str = "right"


@dataclass
class Plot:
    title: str
    x_title: str
    y_title: str
    x: Axis
    y: Axis
    lines: list[Line] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    bands: list[Band] = field(default_factory=list)
    end_labels: Sequence[Label] = ()
    """In the right margin, level with where each target's lines end."""
    point_labels: dict[str, list[Label]] = field(default_factory=dict)
    """Beside the marks, for a `wide` and for a `narrow` page."""

    def place(self, point: Point) -> Point:
        return self.x.at(point[0]), 100 - self.y.at(point[1])

    def draw(self, look: Look | None, points: Iterable[Point], dashed: bool = False) -> None:
        path = " ".join("{:.2f},{:.2f}".format(*self.place(point)) for point in points)
        self.lines.append(Line(look, path, dashed))

    def mark(self, look: Look, point: Point, *, hollow: bool = False, tip: str = "") -> None:
        self.marks.append(Mark(look, *self.place(point), hollow, tip))

    def shade(self, start: float, end: float, text: str) -> None:
        self.bands.append(Band(self.x.at(start), self.x.at(end), text))

    @property
    def looks(self) -> list[Look]:
        return list(dict.fromkeys(mark.look for mark in self.marks))

    @property
    def names_all(self) -> bool:
        """Whether a wide page can do without a legend."""
        return len(self.end_labels or self.point_labels.get("wide", ())) == len(self.looks)

    @property
    def crowded(self) -> bool:
        """Whether a narrow chart has room only for every other tick."""
        return _letters(text for _, text in self.x.ticks) * len(self.x.ticks) > 30

    @property
    def left_pixels(self) -> int:
        return 10 + LETTER_PIXELS * _letters(text for _, text in self.y.ticks)

    @property
    def right_pixels(self) -> int:
        return 16 + LETTER_PIXELS * _letters(label.look.short for label in self.end_labels)


def _letters(texts: Iterable[str]) -> int:
    return max(map(cell_len, texts), default=0)
