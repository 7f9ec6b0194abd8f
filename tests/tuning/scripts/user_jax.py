"""An ordinary JAX script, with a fixed key. Its argument is the number of epochs."""

import sys

import jax
import numpy as np
import optax

x = np.random.default_rng(0).normal(size=(640, 16)).astype("float32")
y = x[:, :8].argmax(1)
weights = jax.random.normal(jax.random.key(0), (16, 8)) / 4
optimizer = optax.adam(0.02)
state = optimizer.init(weights)


def loss_of(weights, x, y):
    return optax.softmax_cross_entropy_with_integer_labels(x @ weights, y).mean()


@jax.jit
def step(weights, state, x, y):
    loss, gradient = jax.value_and_grad(loss_of)(weights, x, y)
    updates, state = optimizer.update(gradient, state)
    return optax.apply_updates(weights, updates), state, loss


for _ in range(int(sys.argv[1])):
    for rows in np.random.permutation(640).reshape(-1, 16):
        weights, state, loss = step(weights, state, x[rows], y[rows])
