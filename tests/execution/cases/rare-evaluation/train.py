import sys
import time

import runner_probe

for epoch in runner_probe.epochs(range(200)):
    time.sleep(float(sys.argv[1]))
    if epoch % 50 == 49:
        time.sleep(40)  # Stands for an evaluation and a checkpoint.
