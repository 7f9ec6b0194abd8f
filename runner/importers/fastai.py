"""Reads the tables that fastai shows for each fit: as text, or as the HTML in a notebook."""

import re

from runner.durations import parse_duration
from runner.importers.clocks import are_times_of_day, is_running_total
from runner.importers.reading import FitCounter, LogFormat, Origin, ReadEpoch

_HEADER = re.compile(r"\bepoch[\s|]+train_loss[\s|]+valid_loss[\s|](?:.{0,999}[\s|])?time\b")
_ROW = re.compile(
    r"(?<![\w.:/-])(?P<number>\d{1,9})[\s|]+(?P<loss>-?\d{1,40}\.\d{1,40}|nan|inf)[\s|]+"
    r"(?:[-\w.#]{1,60}[\s|]+){1,50}?(?P<time>\d{1,6}(?::\d\d){1,2})(?![\w:.])"
)
_HTML_PART = re.compile(r"<t[dh]\b[^<>]{0,200}>([^<]{0,200})|</tr>")
_MAX_CELLS = 100  # A judgement: it bounds the memory that another kind of table can take.
# A judgement: in longer epochs, a lost second changes the time by under 5%.
_SHORT_EPOCH_SECONDS = 20


class FastaiReader:
    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._cells: list[str] = []
        self._in_table = False
        self._rows: list[tuple[int, re.Match[str]]] = []

    def feed(self, line: int, text: str) -> None:
        text = text.replace("\\t", "\t")
        parts = list(_HTML_PART.finditer(text))
        if not parts:
            self._read_row(line, text)
        for part in parts:
            if part[1] is None:
                self._read_row(line, " ".join(self._cells))
                self._cells = []
            elif len(self._cells) < _MAX_CELLS:
                self._cells.append(part[1].strip() or "None")
        if "</table>" in text:
            self._in_table = False

    def _read_row(self, line: int, text: str) -> None:
        if _HEADER.search(text):
            self._in_table = True
        elif self._in_table and (row := _ROW.search(text)):
            self._rows.append((line, row))

    def finish(self) -> list[ReadEpoch]:
        counter, epochs = FitCounter(self._origin), []
        offset = any(int(row["number"]) == 0 for _, row in self._rows)
        for line, row in self._rows:
            fit = counter.count_epoch(int(row["number"]) + offset, None, line)
            if not (seconds := parse_duration(row["time"])):
                raise self._origin.error(
                    f"epoch {row['number']} shows {row['time']}, so its time is unknown",
                    "Import the job's total time, or only a table with longer epochs.",
                    line,
                )
            seconds = self._origin.checked_seconds(seconds, line)
            epochs.append(ReadEpoch(seconds, fit, None, float(row["loss"]), 1.0))
        times, texts = [e.seconds for e in epochs], [row["time"] for _, row in self._rows]
        if is_running_total(times, 4) or (
            all(len(text) == len("23:59:59") for text in texts) and are_times_of_day(texts, times)
        ):
            raise self._origin.error(
                "the column 'time' only grows, like a running total or times of day",
                "Give a table with each epoch's own time in a column named `epoch_seconds`.",
            )
        if times and min(times) < _SHORT_EPOCH_SECONDS:
            self._origin.warn("fastai rounds down, so each epoch may be up to 1 s longer")
        return epochs


FORMAT = LogFormat("fastai", r"train_loss|:\d\d|</?t[dhra]", FastaiReader)
