"""Makes a real framework's CPU pass for the stand-in cards, in the probe's eyes."""

import ctypes
import os
from unittest import mock

from runner_probe.job import frameworks


def _card(ordinal):
    ctypes.CDLL("libcuda.so.1").cuInit(0)
    return frameworks.Place("gpu", ordinal, 1000 * (ordinal + 1))


def torch_trains_on(ordinal):
    """As after `model.to(f"cuda:{ordinal}")`."""
    frameworks.Torch.places_of = lambda self, tensors: [_card(ordinal)]


def tensorflow_cpus_are_gpus():
    """Each logical device `CPU:N` stands for `GPU:N`."""
    import tensorflow as tf

    with mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES=""):  # It cannot run on the stand-in.
        tf.config.list_physical_devices()
    frameworks.TensorFlow._place = lambda self, kind, index: _card(index)
