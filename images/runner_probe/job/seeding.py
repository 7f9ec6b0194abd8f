"""Seeds each library as it is imported, so a seed that the script sets always comes later."""

import os

from runner_probe import variables
from runner_probe.job.imports import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict

# Far more than the number of repeats, so that no two runs give a process the same seed.
_PROCESS_STRIDE = 1_000_003


def install(seed: int, scratch: str) -> None:
    seeds = _Seeds(seed, os.path.join(scratch, variables.SEEDS_FILE))
    after_import("random", seeds.seed_python)
    after_import("numpy.random", seeds.seed_numpy)
    after_import("tensorflow", seeds.seed_tensorflow)
    after_import("torch", seeds.seed_torch)


class _Seeds:
    def __init__(self, first_seed: int, tally_path: str) -> None:
        self._first_seed, self._tally_path = first_seed, tally_path
        self._by_process: Dict[int, int] = {}

    def seed_python(self, random: "Any") -> None:
        if hasattr(random, "SystemRandom"):  # Not a random.py of the user's.
            random.seed(self._seed())

    def seed_numpy(self, random: "Any") -> None:
        random.seed(self._seed())

    def seed_torch(self, torch: "Any") -> None:
        torch.manual_seed(self._seed())

    def seed_tensorflow(self, tf: "Any") -> None:
        seed = self._seed()
        if not tf.__version__.startswith("1."):
            tf.random.set_seed(seed)
            return
        # set_random_seed would make the default graph, after which eager mode cannot be chosen.
        original, seeds = tf.Graph.__init__, iter(range(seed, 2**62))

        def seeded(graph: "Any") -> None:
            original(graph)
            graph.seed = next(seeds)

        tf.Graph.__init__ = seeded

    def _seed(self) -> int:
        """Returns this process's seed. Each gets its own, so that data workers differ."""
        pid = os.getpid()
        if pid not in self._by_process:
            with open(self._tally_path, "ab", buffering=0) as tally:
                tally.write(b".")
                earlier = tally.tell() - 1
            self._by_process[pid] = (self._first_seed + earlier * _PROCESS_STRIDE) % 2**32
        return self._by_process[pid]
