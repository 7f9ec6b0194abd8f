"""Seeds each library as it is imported, so a seed that the script sets always comes later.

The ranks of one launch all start from their launcher's seed, so that they make the same model and
the same split of the data. Each other process gets a seed of its own, so that data workers differ.
"""

import os
import sys

from runner_probe import variables
from runner_probe.job.faults import attempt
from runner_probe.job.imports import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict

# Far more than the number of repeats, so that no two runs give a process the same seed.
_PROCESS_STRIDE = 1_000_003
_RANK_STRIDE = 1009  # Likewise, and small enough that 990 ranks fit into the stride above.
# As set by torchrun and Accelerate, by Lightning, and by Open MPI and MPICH.
_RANK_VARIABLES = ("RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK")
_SPAWNING = "spawning"
# torch's CPU generator uses only 32 bits of a seed. This bit tells ours from the script's.
_OUR_MARK = 2**32


def install(seed: int, scratch: str) -> None:
    seeds = _Seeds(seed, os.path.join(scratch, variables.SEEDS_FILE))
    after_import("random", seeds.seed_python)
    after_import("numpy.random", seeds.seed_numpy)
    after_import("tensorflow", seeds.seed_tensorflow)
    after_import("torch", seeds.seed_torch)
    after_import("torch.multiprocessing.spawn", _mark_spawned_ranks)
    after_import("torch.nn.parallel.distributed", seeds.separate_ranks_in_training)


class _Seeds:
    def __init__(self, first_seed: int, tally_path: str) -> None:
        self._first_seed, self._tally_path = first_seed, tally_path
        self._by_process: Dict[int, int] = {}
        self._is_rank = False

    def seed_python(self, random: "Any") -> None:
        if hasattr(random, "SystemRandom"):  # Not a random.py of the user's.
            random.seed(self._seed())

    def seed_numpy(self, random: "Any") -> None:
        random.seed(self._seed())

    def seed_torch(self, torch: "Any") -> None:
        seed = self._seed()
        torch.manual_seed(seed + _OUR_MARK if self._is_rank else seed)

    def separate_ranks_in_training(self, distributed: "Any") -> None:
        """Seeds torch by rank in the first backward pass, so that dropout and batches differ."""
        import functools

        original = distributed.DistributedDataParallel.__init__

        @functools.wraps(original)
        def init(model: "Any", *args: "Any", **kwargs: "Any") -> None:
            original(model, *args, **kwargs)
            attempt(self._reseed_on_backward, model)

        distributed.DistributedDataParallel.__init__ = init

    def _reseed_on_backward(self, model: "Any") -> None:
        torch, seed = sys.modules["torch"], self._seed()
        rank = torch.distributed.get_rank()

        def reseed(gradient: "Any") -> None:
            hook.remove()
            if torch.initial_seed() == seed + _OUR_MARK:
                torch.manual_seed(seed + rank * _RANK_STRIDE)

        if rank:
            hook = next(p for p in model.parameters() if p.requires_grad).register_hook(reseed)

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
        pid = os.getpid()
        if pid not in self._by_process:
            self._is_rank = _claim_rank()
            if self._is_rank:
                seed = int(os.getenv(variables.LAUNCHER_SEED, self._first_seed))
            else:
                seed = self._next_seed()
            self._by_process[pid] = seed % 2**32
            os.environ[variables.LAUNCHER_SEED] = str(self._by_process[pid])
        return self._by_process[pid]

    def _next_seed(self) -> int:
        """Counts processes as they arrive. Each rank counts its own, since ranks race."""
        rank = os.getenv(variables.SEEDED_RANK, "")
        with open(self._tally_path + rank, "ab", buffering=0) as tally:
            tally.write(b".")
            earlier = tally.tell() - 1
        if rank.isdigit():
            return (
                self._first_seed + (earlier + 1) * _PROCESS_STRIDE + (int(rank) + 1) * _RANK_STRIDE
            )
        return self._first_seed + earlier * _PROCESS_STRIDE


def _claim_rank() -> bool:
    """Returns True if this process is a rank, and not a child that inherited a rank's variables."""
    claimed = os.getenv(variables.SEEDED_RANK)
    if claimed == _SPAWNING:
        os.environ[variables.SEEDED_RANK] = ""  # It learns its number later.
        return True
    rank = next((os.environ[name] for name in _RANK_VARIABLES if name in os.environ), "")
    if not rank.isdigit() or rank == claimed:
        return False
    os.environ[variables.SEEDED_RANK] = rank
    # Lightning's first process becomes rank 0 after it is seeded, so its workers find no claim.
    return "--multiprocessing-fork" not in getattr(sys, "argv", ())


def _mark_spawned_ranks(spawn: "Any") -> None:
    """Tells the children of `mp.spawn` that they are ranks, before they import the script."""
    import functools

    original_start, original_run = spawn.start_processes, spawn._wrap

    @functools.wraps(original_start)
    def start_processes(*args: "Any", **kwargs: "Any") -> "Any":
        claimed = os.getenv(variables.SEEDED_RANK, "")
        os.environ[variables.SEEDED_RANK] = _SPAWNING
        try:
            return original_start(*args, **kwargs)
        finally:
            os.environ[variables.SEEDED_RANK] = claimed

    @functools.wraps(original_run)
    def run(function: "Any", rank: int, *args: "Any") -> "Any":
        os.environ[variables.SEEDED_RANK] = str(rank)
        return original_run(function, rank, *args)

    spawn.start_processes, spawn._wrap = start_processes, run
