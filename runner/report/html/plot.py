"""A chart with two axes, and where its labels go. Positions are in percent from the top left."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from rich.cells import cell_len

from runner.report.html.axes import Axis
from runner.report.html.styles import Style

Point = tuple[float, float]
Box = tuple[float, float, float, float]

# A judgement: a page with more charts of one kind would be too heavy to open.
MAX_PLOTS = 60
# Pixels, to match charts.css. Charts stretch, so labels are placed for each layout's least width.
HEIGHT_PIXELS = 280
CHARACTER_PIXELS = 7
_LAYOUT_WIDTHS = {"wide": 520, "narrow": 240}
_LINE, _GAP, _RADIUS = 16, 10, 6  # A label's height, its distance from a mark, and a mark's radius.


@dataclass(frozen=True)
class Line:
    style: Style | None
    path: str
    dashed: bool = False


@dataclass(frozen=True)
class Mark:
    style: Style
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
    style: Style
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
    """Labels in the right margin, level with where each target's lines end."""
    point_labels: dict[str, list[Label]] = field(default_factory=dict)
    """Labels beside the marks, for a `wide` and for a `narrow` page."""

    def place(self, point: Point) -> Point:
        return self.x.at(point[0]), 100 - self.y.at(point[1])

    def draw(self, style: Style | None, points: Iterable[Point], dashed: bool = False) -> None:
        path = " ".join("{:.2f},{:.2f}".format(*self.place(point)) for point in points)
        self.lines.append(Line(style, path, dashed))

    def mark(self, style: Style, point: Point, *, hollow: bool = False, tip: str = "") -> None:
        self.marks.append(Mark(style, *self.place(point), hollow, tip))

    def shade(self, start: float, end: float, text: str) -> None:
        self.bands.append(Band(self.x.at(start), self.x.at(end), text))

    @property
    def styles(self) -> list[Style]:
        return list(dict.fromkeys(mark.style for mark in self.marks))

    @property
    def labels_all_targets(self) -> bool:
        """True if a wide page needs no legend."""
        return len(self.end_labels or self.point_labels.get("wide", ())) == len(self.styles)

    @property
    def crowded(self) -> bool:
        """True if a narrow chart has room only for every other tick."""
        return _widest(text for _, text in self.x.ticks) * len(self.x.ticks) > 30

    @property
    def left_pixels(self) -> int:
        return 10 + CHARACTER_PIXELS * _widest(text for _, text in self.y.ticks)

    @property
    def right_pixels(self) -> int:
        return 16 + CHARACTER_PIXELS * _widest(label.style.short_label for label in self.end_labels)


def _widest(texts: Iterable[str]) -> int:
    return max(map(cell_len, texts), default=0)


def labels_at_line_ends(heights: Mapping[Style, float]) -> list[Label]:
    """Places a label at each height, and stacks those that overlap. Too many get none."""
    step = 100 * _LINE / HEIGHT_PIXELS
    if len(heights) * step > 100:
        return []

    def top(stack: list[Style]) -> float:
        length = step * (len(stack) - 1)
        return min(max(0, fmean(heights[style] for style in stack) - length / 2), 100 - length)

    stacks: list[list[Style]] = []
    for style in sorted(heights, key=heights.__getitem__):
        stacks.append([style])
        while len(stacks) > 1 and top(stacks[-2]) + step * len(stacks[-2]) > top(stacks[-1]):
            stacks[-2:] = [stacks[-2] + stacks[-1]]
    return [
        Label(style, 100, top(stack) + step * index)
        for stack in stacks
        for index, style in enumerate(stack)
    ]


def labels_beside_marks(marks: Sequence[Mark]) -> dict[str, list[Label]]:
    """Places a label on a free side of each mark, if it has one. Earlier marks choose first."""
    return {layout: _place_labels(marks, width) for layout, width in _LAYOUT_WIDTHS.items()}


def _place_labels(marks: Sequence[Mark], width: float) -> list[Label]:
    centres = [(mark.x * width / 100, mark.y * HEIGHT_PIXELS / 100) for mark in marks]
    taken = [(x - _RADIUS, y - _RADIUS, x + _RADIUS, y + _RADIUS) for x, y in centres]
    labels = []
    for mark, (x, y) in zip(marks, centres, strict=True):
        for side, box in _label_boxes(
            x, y, CHARACTER_PIXELS * cell_len(mark.style.short_label)
        ).items():
            inside = box[0] >= 0 and box[2] <= width and box[3] <= HEIGHT_PIXELS + _LINE / 2
            if inside and not any(_overlap(box, other) for other in taken):
                taken.append(box)
                labels.append(Label(mark.style, mark.x, mark.y, side))
                break
    return labels


def _label_boxes(x: float, y: float, length: float) -> dict[str, Box]:
    half = _LINE / 2 - 1
    return {
        "right": (x + _GAP, y - half, x + _GAP + length, y + half),
        "left": (x - _GAP - length, y - half, x - _GAP, y + half),
        "above": (x - length / 2, y - _LINE - half, x + length / 2, y - _LINE + half),
        "below": (x - length / 2, y + _LINE - half, x + length / 2, y + _LINE + half),
    }


def _overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]
