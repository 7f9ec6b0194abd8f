"""Two ranks that never seed themselves write down what they draw."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

AT_IMPORT = torch.rand(1).item()


def train(rank, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    drawn = {"before": [AT_IMPORT, random.random(), np.random.rand(), torch.rand(1).item()]}
    model(torch.ones(1)).backward()
    drawn["after"] = torch.rand(1).item()
    worker = [sys.executable, "-c", "import random; print(random.random())"]
    drawn["workers"] = [subprocess.check_output(worker, text=True) for _ in range(2)]
    torch.manual_seed(7)
    torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))(torch.ones(1)).backward()
    drawn["own_seed"] = torch.initial_seed()
    Path(f"{store}{rank}.json").write_text(json.dumps(drawn))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    if "RANK" in os.environ:
        train(int(os.environ["RANK"]), Path("torchrun").absolute())
    else:
        torch.multiprocessing.spawn(train, [Path("spawn").absolute()], nprocs=2)
        from torch.distributed.run import main

        main(["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", __file__])
