"""Sees whether a dataset keeps what it has loaded, so that only the first epoch pays for loading.

Fetching items may change what comes after them. So this is done only where `--quick` would end the
job anyway, and the job may go on only if the fetches are seen to have changed nothing.
"""

import contextlib
import random
import sys
import threading
import time
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional

# All are judgements. A cache counts if an item comes in 70% of the time, and a step gains 10%.
_MAX_SECOND_FETCH, MIN_SHARE_OF_STEP = 0.7, 0.1
# The first fetch may open a file, so it is left out. Two more must agree.
_MIN_ITEMS, _MAX_ITEMS = 3, 32
_FETCH_WINDOWS = 0.15
# A first epoch is waited for if that takes two minutes. A longer one is only named.
PATIENCE_WINDOWS = 60


class Cache(NamedTuple):
    place: str
    share: float
    """How much of a step's time a full cache may save."""
    is_harmless: bool
    """True if the items depend only on their index, so that fetching them changed nothing."""

    def unseen(self) -> Dict[str, Any]:
        """Returns the entry for `unseen` in the `stop` event."""
        return {"kind": "cache", "place": self.place, "saves_share": self.share}


def find_cache(
    dataset: Any,
    items_in_step: float,
    step_seconds: float,
    window: float,
    now: Callable[[], float] = time.perf_counter,
) -> Optional[Cache]:
    """Fetches a few items of a map-style dataset twice. Returns None if that shows no cache."""
    kind, size = type(dataset), len(dataset)
    # Most of these have not been read yet, whether or not the loader shuffles.
    later = range(size // 2, size)
    indices = random.Random(0).sample(later, min(len(later), _MAX_ITEMS))
    least_saving = MIN_SHARE_OF_STEP * step_seconds / items_in_step
    first: List[float] = []
    items: List[Any] = []
    with _alone_in(kind, window) as fetch:
        before = _random_states()
        for index in indices:
            begun = now()
            item = fetch(dataset, index)
            first.append(now() - begun)
            items += [item] if len(items) < _MIN_ITEMS else []
            if len(first) >= _MIN_ITEMS and sum(first) >= _FETCH_WINDOWS * window:
                break
        # An item that was quick is either cheap, or in the cache already.
        slow = [n for n in range(1, len(first)) if first[n] >= least_saving]
        if len(slow) < max(_MIN_ITEMS - 1, len(first) // 4):
            return None
        again: Dict[int, float] = {}
        for n in range(1, len(first)):
            begun = now()
            fetch(dataset, indices[n])
            again[n] = now() - begun
        usual = _median([first[n] for n in slow])
        saving = usual - _median([again[n] for n in slow])
        if saving < max(least_saving, (1 - _MAX_SECOND_FETCH) * usual):
            return None
        # On a busy machine some fetches are slow by chance, and the second time it is others.
        if sum(again.values()) > _MAX_SECOND_FETCH * sum(first[1:]):
            return None
        are_same = all(_are_equal(x, fetch(dataset, index)) for x, index in zip(items, indices))
        is_harmless = are_same and _are_equal(before, _random_states())
    return Cache(kind.__name__, min(1.0, saving * items_in_step / step_seconds), is_harmless)


@contextlib.contextmanager
def _alone_in(kind: Any, window: float) -> Iterator[Any]:
    """Yields the dataset's `__getitem__`, and makes the threads that read ahead wait meanwhile.

    Two fetches at once could disturb each other, as when they seek in one file.
    """
    fetch, own = kind.__getitem__, vars(kind).get("__getitem__")
    is_over, me = threading.Event(), threading.get_ident()
    code = getattr(fetch, "__code__", None)

    def is_fetching(frame: Any) -> bool:
        while frame is not None and frame.f_code is not code:
            frame = frame.f_back
        return frame is not None

    def wait_and_fetch(*arguments: Any) -> Any:
        if threading.get_ident() != me and not is_fetching(sys._getframe()):
            is_over.wait(PATIENCE_WINDOWS * window)
        return fetch(*arguments)

    kind.__getitem__ = wait_and_fetch
    try:
        deadline = time.monotonic() + window
        while time.monotonic() < deadline and any(map(is_fetching, sys._current_frames().values())):
            time.sleep(0.005)
        yield fetch
    finally:
        if own is None:
            del kind.__getitem__
        else:
            kind.__getitem__ = own
        is_over.set()


def _median(seconds: List[float]) -> float:
    return sorted(seconds)[(len(seconds) - 1) // 2]


def _random_states() -> List[Any]:
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    return [random.getstate(), numpy and numpy.random.get_state(), torch and torch.get_rng_state()]


def _are_equal(one: Any, other: Any) -> bool:
    """Compares arrays, and containers of them. What cannot be compared counts as different."""
    if isinstance(one, dict) and isinstance(other, dict):
        return _are_equal(list(one.items()), list(other.items()))
    if isinstance(one, (list, tuple)) and isinstance(other, (list, tuple)):
        return len(one) == len(other) and all(map(_are_equal, one, other))
    try:
        same = one == other
        return bool(same.all() if hasattr(same, "all") else same)
    except (TypeError, ValueError, RuntimeError):
        return False
