"""Tells whether a run that used a GPU also trained on the CPU."""

from itertools import pairwise

from runner.results.events import Device, Epoch, FitBegin, FitEnd, Steps
from runner.results.model import Run


def trained_on_cpu(run: Run) -> bool:
    """True if any fit had its weights on the CPU while it trained.

    The last look at an unedited loop comes after its last step, when Lightning or the script may
    have moved the model to the CPU. That alone is no evidence. But a device is sent only when it
    changes, so it does hold for the next model, unless that one is seen on a GPU.
    """
    # Ranks send their events at the same time, so each is read apart.
    if ranks := {device.rank for device in run.all(Device)} - {None}:
        return any(_saw_cpu(run, rank) for rank in {None, *ranks})
    return _saw_cpu(run, None, every_rank=True)


def _saw_cpu(run: Run, rank: int | None, every_rank: bool = False) -> bool:
    inferred = {begin.fit for begin in run.all(FitBegin) if begin.inferred}
    events = [event for event in run.events if isinstance(event, Device | Epoch | Steps | FitEnd)]
    events = [event for event in events if every_rank or event.rank == rank]
    moved: FitEnd | None = None
    for event, following in pairwise([*events, None]):
        if isinstance(event, Device):
            moved = None
            if event.kind == "cpu":
                if not isinstance(following, FitEnd) or following.fit not in inferred:
                    return True
                moved = following
        elif isinstance(event, FitEnd) and moved and event.model not in (None, moved.model):
            return True
    return False
