"""Finds this process's place in a training that several processes share."""

import os
import sys
from typing import Any, Dict, Optional, Tuple


def rank_fields() -> Dict[str, Any]:
    """Returns the event fields `rank`, `ranks` and `group`, or none for a lone process."""
    rank, ranks = _from_torch() or _from_jax() or _from_launcher() or (0, 1)
    if ranks < 2:
        return {}
    # Ranks that meet without this port, as under `mp.spawn`, are children of one process.
    return {"rank": rank, "ranks": ranks, "group": os.getenv("MASTER_PORT") or str(os.getppid())}


def _from_torch() -> Optional[Tuple[int, int]]:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def _from_jax() -> Optional[Tuple[int, int]]:
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    return (state.process_id, state.num_processes) if state and state.client else None


def _from_launcher() -> Optional[Tuple[int, int]]:
    rank, ranks = os.getenv("RANK", ""), os.getenv("WORLD_SIZE", "")
    return (int(rank), int(ranks)) if rank.isdigit() and ranks.isdigit() else None
