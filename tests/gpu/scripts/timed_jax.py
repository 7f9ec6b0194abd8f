"""timed_jax.py STYLE EPOCHS STEPS BATCH WIDTH: trains an MLP, and prints its own figures as JSON.

It waits for the device only between epochs, so within one the host runs ahead of the device.
"""

import json
import sys
import time

import jax
import jax.numpy as jnp
import optax
from flax import linen

EPOCHS, STEPS, BATCH, WIDTH = map(int, sys.argv[2:])
LAYERS, FEATURES = 4, 16

layers = [part for _ in range(LAYERS) for part in (linen.Dense(WIDTH), linen.relu)]
model, optimizer = linen.Sequential([*layers, linen.Dense(1)]), optax.adam(1e-4)
batches = list(jax.random.normal(jax.random.key(0), (STEPS, BATCH, FEATURES)))
params = model.init(jax.random.key(1), batches[0])
state = optimizer.init(params)


@jax.jit
def step(params, state, x):
    loss, gradients = jax.value_and_grad(lambda p: jnp.mean(model.apply(p, x) ** 2))(params)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(params, updates), state, loss


seconds = []
for _ in range(EPOCHS):
    began = time.perf_counter()
    for x in batches:
        params, state, loss = step(params, state, x)
    jax.block_until_ready(params)
    seconds.append(time.perf_counter() - began)
peak = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
print(json.dumps({"epoch_seconds": seconds, "peak_memory_bytes": peak}))
