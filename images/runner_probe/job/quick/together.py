"""Lets the ranks of one training agree on a step, through files in the run's scratch folder.

A rank that validated alone would wait for ever in a collective. The probe uses none of its own.
"""

import json
import os
from collections import Counter
from typing import Any, Dict, NamedTuple, Optional

from runner_probe import variables
from runner_probe.job.startup import options

_fits: Any = Counter()


class Order(NamedTuple):
    step: int
    """The step after which all ranks abandon the training, and validate."""
    batches: int
    """The number of batches after which they cut a validation short."""


class Ranks:
    def __init__(self, fields: Dict[str, Any]) -> None:
        """`fields` are those of `rank_fields`, which has none for a lone process."""
        self.rank, self.count = fields.get("rank", 0), fields.get("ranks", 1)
        group = fields.get("group")
        _fits[group] += 1
        name = f"quick-{group}-{_fits[group]}"
        self._path = os.path.join(options.get(variables.SCRATCH, ""), name)

    def give(self, order: Order) -> None:
        with open(self._path + ".new", "w") as file:
            json.dump(order, file)
        os.rename(self._path + ".new", self._path)

    def take(self, steps_done: int) -> Optional[Order]:
        """Returns rank 0's order and accepts it, if there is one and it is not too late."""
        if not os.path.exists(self._path):
            return None
        with open(self._path) as file:
            order = Order(*json.load(file))
        if steps_done >= order.step:
            return None
        open(f"{self._path}.{self.rank}", "w").close()
        return order

    def have_all_accepted(self) -> bool:
        return all(os.path.exists(f"{self._path}.{rank}") for rank in range(1, self.count))
