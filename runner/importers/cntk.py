"""Reads CNTK's `Finished Epoch[...]` lines, from BrainScript and from Python."""

import re

from runner.durations import NUMBER, read_duration
from runner.importers.reading import FitCounter, LogFormat, Origin, ReadEpoch

_FINISHED = re.compile(r"Finished Epoch ?\[ *(\d{1,9})(?: of +(\d{1,9}))? *\]: *(\[\w+\])?")
_SECONDS = re.compile(rf"epochTime *= *({NUMBER})s|(?<![\d.])({NUMBER})s +\( *[\d.]+ samples")
# The first criterion is the one being trained, whatever its name.
_LOSS = re.compile(rf" *[\w.]+ = (-?(?:{NUMBER}|nan|inf)) \*")


class CntkReader:
    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._fits = FitCounter(origin)
        self._epochs: list[ReadEpoch] = []

    def feed(self, line: int, text: str) -> None:
        finished = _FINISHED.search(text)
        if not finished or finished[3] not in (None, "[Training]"):
            return
        number = int(finished[1])
        fit = self._fits.count_epoch(number, int(finished[2]) if finished[2] else None, line)
        time = _SECONDS.search(text, finished.end())
        if not time:
            raise self._origin.error(
                f"epoch {number} has no time: the line is cut short, or CNTK printed none",
                "Remove the line, or import the job's total time.",
                line,
            )
        seconds = self._origin.checked_seconds(float(time[1] or time[2]), line)
        loss = _LOSS.match(text, finished.end())
        printed = read_duration(time[1] or time[2])
        resolution = printed.resolution_seconds if printed else None
        self._epochs.append(
            ReadEpoch(seconds, fit, None, float(loss[1]) if loss else None, resolution)
        )

    def finish(self) -> list[ReadEpoch]:
        return self._epochs


FORMAT = LogFormat("CNTK", "Finished Epoch", CntkReader)
