"""An ordinary Keras script that reads a PyDataset. Its argument is the number of epochs."""

import sys

import keras
import numpy as np

x = np.random.default_rng(0).normal(size=(40, 16, 16)).astype("float32")


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return len(x)

    def __getitem__(self, index):
        return x[index], x[index, :, :8].argmax(1)


model = keras.Sequential(
    [keras.Input((16,)), keras.layers.Dense(48, "relu"), keras.layers.Dense(8)]
)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.Adam(0.005), loss)
model.fit(Batches(), epochs=int(sys.argv[1]), shuffle=False, verbose=0)
