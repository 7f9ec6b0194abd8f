"""Trains with a GradientTape and float32 data, and says what each loop computed with."""

import importlib
import json
import sys

import numpy as np
import tensorflow as tf

X, Y = np.random.rand(8, 4).astype("float32"), tf.ones((8, 1))


def train(keras, extra=lambda: None, **options):
    inputs = keras.Input((4,))
    model = keras.Model(inputs, keras.layers.Dense(1)(keras.layers.Dense(4)(inputs)))
    optimizer = keras.optimizers.Adam()

    class Loop:
        @tf.function(**options)
        def step(self, x):
            extra()
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(model(x) - Y))
            weights = model.trainable_variables
            optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
            return loss

    loop = Loop()
    assert loop.step(X) > loop.step(X)
    assert int(optimizer.iterations.numpy()) == 2
    (model(X) - Y).numpy()
    compiled = loop.step.get_concrete_function(X).function_def.attr["_XlaMustCompile"].b
    return [model.layers[-1].dtype_policy.name, compiled]


said = {}
for name in sys.argv[1:]:
    keras = importlib.import_module(name)
    said[name] = {
        "plain": train(keras),
        "own_xla": train(keras, jit_compile=True),
        "python": train(keras, lambda: tf.numpy_function(lambda: None, [], [])),
    }
print("SAID", json.dumps(said))
