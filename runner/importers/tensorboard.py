"""Reads a TensorBoard event file: an epoch lasts from one record of a scalar to the next."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from runner.importers.reading import Origin, ReadEpoch

# Keras and Ultralytics write these once for each epoch, with the epoch as the step.
_EPOCH_TAGS = ("epoch_loss", "train/box_loss", "metrics/accuracy_top1")
# Lightning, which also writes a tag `epoch`, gives these names to what it logs after an epoch.
_LIGHTNING_EPOCH_TAG = re.compile(r"_epoch$|^val")
_MAX_LISTED_TAGS = 8


class _Record(NamedTuple):
    step: int
    wall_time: float
    value: float


def is_event_file(head: bytes) -> bool:
    return b"brain.Event:" in head[:64]


def read_event_file(path: Path, pattern: re.Pattern[str] | None, origin: Origin) -> list[ReadEpoch]:
    """Reads the tag that `pattern` matches or, without one, a tag known to mark epochs."""
    opened = None
    tags: dict[str, list[_Record]] = defaultdict(list)
    for event in _events(path, origin):
        opened = opened or event.wall_time
        for value in event.summary.value:
            records = tags[value.tag]
            if records and records[-1].step == event.step:
                records.pop()  # Older Ultralytics writes each batch under its epoch's step.
            records.append(_Record(event.step, event.wall_time, value.simple_value))
    if not tags:
        raise origin.error("no epochs found: this TensorBoard file has no records of training")
    records = tags[_epoch_tag(tags, pattern, origin)]
    fit, epochs = 0, []
    for before, record in pairwise(records):
        if record.step < before.step:
            fit += 1
            origin.warn_once("a later fit's first epoch has no known start: not counted")
        else:
            seconds = origin.checked_seconds(record.wall_time - before.wall_time, None)
            epochs.append(ReadEpoch(seconds, fit))
    first = records[0].wall_time - (opened or 0)
    # A judgement. Keras opens the file of its validation only when the first epoch has ended.
    if not epochs or first < min(epoch.seconds for epoch in epochs) / 2:
        origin.warn("the file does not show when the first epoch began: it is not counted")
        return epochs
    origin.warn("the first epoch is timed from the file's first record, so it may hold start-up")
    return [ReadEpoch(origin.checked_seconds(first, None), 0), *epochs]


def _epoch_tag(
    tags: dict[str, list[_Record]], pattern: re.Pattern[str] | None, origin: Origin
) -> str:
    if pattern:
        found = [tag for tag in tags if pattern.search(tag)]
        if len({len(tags[tag]) for tag in found}) > 1:
            raise origin.error("--pattern matches tags that have different numbers of records")
    else:
        found = [tag for tag in _EPOCH_TAGS if _counts_by_one(tags.get(tag, []))]
        epoch_count = len({record.value for record in tags.get("epoch", [])})
        found += [t for t in tags if _LIGHTNING_EPOCH_TAG.search(t) and len(tags[t]) == epoch_count]
    if not found:
        fewest = sorted(tags, key=lambda tag: (len(tags[tag]) < 2, len(tags[tag])))
        listed = ", ".join(f"{tag!r} ({len(tags[tag])})" for tag in fewest[:_MAX_LISTED_TAGS])
        raise origin.error(
            "cannot tell which tag of this TensorBoard file marks epochs, and not steps",
            "If the job writes a tag exactly once in each epoch, name it: --pattern '^TAG$'. "
            f"The tags, with their numbers of records: {listed}.",
        )
    return max(found, key=lambda tag: tags[tag][-1].wall_time)


def _counts_by_one(records: list[_Record]) -> bool:
    return bool(records) and all(b.step <= a.step + 1 for a, b in pairwise(records))


def _events(path: Path, origin: Origin) -> Iterator[Any]:
    try:
        # TensorBoard's loaders would import TensorFlow. This reader of theirs does not.
        from google.protobuf.message import DecodeError
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.compat.tensorflow_stub import errors, pywrap_tensorflow
    except ImportError as error:
        raise origin.error(
            "this is a TensorBoard event file, which needs the extra device-runner[tensorboard]",
            "In the runner's clone, run `pipx install --force '.[tensorboard]'`, "
            "or `pip install '.[tensorboard]'` if you installed it with pip.",
        ) from error
    reader = pywrap_tensorflow.PyRecordReader_New(str(path.absolute()))
    try:
        while True:
            reader.GetNext()
            yield Event.FromString(reader.record())
    except errors.OutOfRangeError:
        return
    except (errors.DataLossError, DecodeError):
        origin.warn("the file is cut short or damaged; only the records before that are read")
