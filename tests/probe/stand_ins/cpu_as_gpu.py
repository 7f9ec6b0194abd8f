"""Makes a real framework's CPU pass for the stand-in cards, in the probe's eyes."""

import ctypes

from runner_probe.job import frameworks


def _card(ordinal):
    ctypes.CDLL("libcuda.so.1").cuInit(0)
    return frameworks.Place("gpu", ordinal, 1000 * (ordinal + 1))


def torch_trains_on(ordinal):
    """As after `model.to(f"cuda:{ordinal}")`."""
    frameworks.Torch.places_of = lambda self, tensors: [_card(ordinal)]


def tensorflow_cpus_are_gpus():
    """Each logical device `CPU:N` stands for `GPU:N`."""
    frameworks.TensorFlow._place = lambda self, kind, index: _card(index)
