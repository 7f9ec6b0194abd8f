"""One training with 1 and with 4 steps in a call. Its loss is known: that of a batch is its y."""

import importlib
import sys

import numpy as np

keras = importlib.import_module(sys.argv[1])
x, y = np.zeros((20, 1), "float32"), np.repeat(np.arange(1, 11), 2).astype("float32")
for steps in (1, 4):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False)])
    model.compile("sgd", "mae", steps_per_execution=steps)
    model.fit(x, y, batch_size=2, epochs=2, shuffle=False, verbose=0)
