"""Takes steps so tiny that starting each one costs more than its arithmetic."""

import keras
import numpy as np

# paste: threads
# paste: autocast

x = np.random.default_rng(0).normal(size=(1_024_000, 16)).astype("float32")
model = keras.Sequential(
    [keras.Input((16,)), keras.layers.Dense(16, "relu"), keras.layers.Dense(4, "softmax")]
)
model.compile(
    "sgd",
    "sparse_categorical_crossentropy",
    # paste: steps_per_execution
    # paste: compile
)
model.fit(x, x[:, :4].argmax(1), batch_size=4, epochs=2, verbose=0)
