"""Shows a tiny network each sample once, in one of three ways.

It runs on Python 3.6 with TensorFlow 1.12, and on everything since.
"""

import argparse

import numpy as np
from tensorflow import keras

import runner_probe

INPUTS = 10
ACTIONS = 2


def build_model(api: str) -> keras.Model:
    layers = [
        keras.layers.Dense(16, activation="relu"),
        keras.layers.Dense(16, activation="relu"),
        keras.layers.Dense(ACTIONS),
    ]
    if api == "sequential":
        return keras.Sequential([keras.layers.InputLayer((INPUTS,)), *layers])
    values = state = keras.Input((INPUTS,))
    for layer in layers:
        values = layer(values)
    return keras.Model(state, values)


def one_fit(model: keras.Model, states: np.ndarray, rewards: np.ndarray) -> None:
    model.fit(states, rewards, verbose=0)


def fit_per_sample(model: keras.Model, states: np.ndarray, rewards: np.ndarray) -> None:
    for at in range(len(states)):
        model.fit(states[at : at + 1], rewards[at : at + 1], verbose=0)


def train_on_batch(model: keras.Model, states: np.ndarray, rewards: np.ndarray) -> None:
    # This makes each sample an epoch, as it is in `fit_per_sample`.
    for at in runner_probe.epochs(range(len(states))):
        loss = model.train_on_batch(states[at : at + 1], rewards[at : at + 1])
        runner_probe.log(loss=loss, steps=1)


METHODS = {"one-fit": one_fit, "fit-per-sample": fit_per_sample, "train-on-batch": train_on_batch}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=METHODS, default="one-fit")
    parser.add_argument("--api", choices=["sequential", "functional"], default="sequential")
    parser.add_argument("--samples", type=int, default=100)
    args = parser.parse_args()

    random = np.random.RandomState(0)
    states = random.normal(size=(args.samples, INPUTS)).astype("float32")
    rewards = np.tanh(states[:, :ACTIONS])
    model = build_model(args.api)
    model.compile("adam", "mse")
    METHODS[args.method](model, states, rewards)


if __name__ == "__main__":
    main()
