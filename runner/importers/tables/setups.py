"""Tells a table of epochs from one whose rows are set-ups, such as batch sizes or cards."""

import re
from itertools import pairwise

from runner.importers.reading import Case, Origin, quoted
from runner.importers.tables.parsing import Row, time_column, words_of

_SETTING = re.compile(
    r"\b(batch ?sizes?|batch|bs|gpus?|cpus?|cores|threads|workers|nodes|layers|units|size|epochs)\b"
)
_MEASURE = re.compile(r"loss|accuracy|score|error|correct|seconds|time|\b(acc|mem|memory|util)\b")
# Under these names, words may change from one epoch to the next.
_REMARK = re.compile(r"\b(date|datetime|time|timestamp|best|saved|checkpoint|epoch)\b")
_SETUP = re.compile(r"(gpu|cpu|card|accelerator|instance|model|framework|backend)( name| type)?")
# These tell whole trainings apart, even if they count by one or are fractions.
_OF_A_TRAINING = re.compile(
    r"\b(folds?|seeds?|split|config|experiment|version|depth|rank|fp16|bf16|amp|xla"
    r"|dropout|weight decay)\b"
)
_COUNTER = re.compile(r"\b(steps?|iters?|iterations?|samples|seen)\b")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(?:e[-+]?\d+)?%?|nan|inf|null|none", re.I)


def cases_of(header: Row, rows: list[Row], per_epoch: bool, origin: Origin) -> list[Case] | None:
    """Returns each row's case if the table is a sweep, or None if its rows may be epochs.

    It is for a table that does not number its epochs. `per_epoch` is true if the name of the time
    column says that it holds an epoch's time. Set-ups that make no plain sweep are refused.
    """
    settings: dict[str, list[str]] = {}
    for index, name in enumerate(header.cells):
        cells = [row.cell(index).removesuffix(".0") for row in rows]
        words, filled = " ".join(words_of(name)), [cell for cell in cells if cell]
        if len(set(filled)) < 2 or time_column(name) or _REMARK.search(words):
            continue
        if _MEASURE.search(words) and not _are_names(filled):
            continue
        whole = all(re.fullmatch(r"\d{1,18}", cell) for cell in filled)
        has_text = any(re.search(r"[^\W\d_]", c) and not _NUMBER.fullmatch(c) for c in filled)
        if whole and _SETTING.search(words):
            settings[name] = cells
        elif _OF_A_TRAINING.search(words) or (index == 0 and words in ("lr", "learning rate")):
            if has_text or not per_epoch or (whole and not _counts_rows(words, filled)):
                raise _refusal(name, origin)
        elif has_text or (whole and not _counts_rows(words, filled)):
            raise _refusal(name, origin)
        elif whole and _COUNTER.search(words) and not per_epoch:
            raise origin.error(
                f"the rows count {quoted(name)}, so they may be steps and not epochs",
                "If each row is an epoch, number them 1, 2, 3 in a column `epoch`. "
                "If not, import the job's total time.",
            )
    if not settings:
        return None
    cases = [tuple(zip(settings, row, strict=True)) for row in zip(*settings.values(), strict=True)]
    if not per_epoch or "epochs" in map(str.lower, settings) or len(set(cases)) < len(cases):
        raise _refusal(next(iter(settings)), origin)
    origin.warn(f"each row is read as one epoch of a case, by its {', '.join(settings)}")
    return cases


def refuse_several_setups(header: Row, rows: list[Row], origin: Origin) -> None:
    """Refuses numbered rows that name several cards or models."""
    for index, name in enumerate(header.cells):
        cells = list({row.cell(index) for row in rows} - {""})
        if _SETUP.fullmatch(" ".join(words_of(name))) and len(cells) > 1 and _are_names(cells):
            raise origin.error(
                f"the column {quoted(name)} shows several set-ups in one table",
                "Keep one run in each file, or give each set-up's time as a total.",
            )


def refuse_step_times(header: Row, name: str, origin: Origin) -> None:
    """Refuses a time beside `data_time` and a count of steps, as in the logs of OpenMMLab."""
    names = [" ".join(words_of(each)) for each in header.cells]
    if "data time" in names and any(map(_COUNTER.search, names)):
        raise origin.error(
            f"{quoted(name)} stands beside `data_time` and a count of steps, so it may time a step",
            "If it times a whole epoch, name it `epoch_seconds`. If not, import the total time.",
        )


def _are_names(cells: list[str]) -> bool:
    """True for `V100` and `A100`, but not for `2.3G` or `nan`."""
    return sum(cell[0].isalpha() and not _NUMBER.fullmatch(cell) for cell in cells) > len(cells) / 2


def _counts_rows(name: str, cells: list[str]) -> bool:
    """True for a row's index, or for a count of the steps so far."""
    rises = {int(later) - int(earlier) for earlier, later in pairwise(cells)}
    return rises == {1} or (len(rises) == 1 and bool(_COUNTER.search(name)))


def _refusal(name: str, origin: Origin) -> Exception:
    return origin.error(
        f"the rows differ in {quoted(name)}, so they may be set-ups and not the epochs of one run",
        "To compare set-ups, give each one's time as a total: runner import old=4.0s new=2.5s. "
        "If the rows are epochs, number them 1, 2, 3 in a column `epoch`.",
    )
