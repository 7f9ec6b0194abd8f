"""Saves to the folder `OUTPUT` after each short epoch, in the way that its argument names."""

import os
import sys

from paced import sleep

WAY, OUTPUT = sys.argv[1], os.environ["OUTPUT"]

if WAY == "orbax":
    import jax
    import orbax.checkpoint as ocp

    weights = {"w": jax.numpy.ones(2)}
    gradient = jax.grad(lambda weights: (weights["w"] ** 2).sum())
    update = jax.jit(lambda old: jax.tree.map(lambda x, y: x - 0.1 * y, old, gradient(old)))

    def step():
        global weights
        weights = update(weights)

    def save():
        ocp.StandardCheckpointer().save(f"{OUTPUT}/model", weights)

elif WAY == "safetensors":
    import safetensors.torch
    import torch

    net = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(net.parameters(), 0.01)

    def step():
        net(torch.ones(2)).backward()
        optimizer.step()

    def save():
        safetensors.torch.save_file(net.state_dict(), f"{OUTPUT}/model")

else:
    import tensorflow as tf

    net = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1)])
    optimizer = tf.keras.optimizers.SGD()

    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(net(tf.ones((1, 2))))
        optimizer.apply(tape.gradient(loss, net.trainable_weights), net.trainable_weights)

    def save():
        if WAY == "keras":
            net.save_weights(f"{OUTPUT}/model.weights.h5")
        else:
            tf.train.CheckpointManager(tf.train.Checkpoint(net=net), OUTPUT, 1).save()


for _epoch in range(1000):
    for _ in range(3):
        step()
        sleep(0.1)
    save()
