"""The real CUDA image, and a Python that the machine lacks."""

import pytest

from runner.environments.images import stock_image

pytestmark = [pytest.mark.real, pytest.mark.images]

CUDA = """
import ctypes, importlib.util, os, subprocess
for name in (
    "cublas.so.12 cublasLt.so.12 cudart.so.12 cudnn.so.9 cufft.so.11 cupti.so.12 curand.so.10 "
    "cusolver.so.11 cusparse.so.12 nccl.so.2 nvJitLink.so.12 nvrtc.so.12 nvshmem_host.so.3"
).split():
    # Each in a process of its own, so that none is found only because another had loaded it.
    subprocess.run(["python", "-c", f"import ctypes; ctypes.CDLL('lib{name}')"], check=True)
open("k.ptx", "w").write(".version 8.0\\n.target sm_60\\n.address_size 64\\n.entry k(){ret;}")
for card in ("sm_60", "sm_70", "sm_90"):
    subprocess.run(["ptxas", "-arch", card, "k.ptx"], check=True)
assert os.path.getsize("/usr/local/cuda/nvvm/libdevice/libdevice.10.bc")
compiled = os.path.exists(importlib.util.find_spec("tensorflow").cached)
import tensorflow as tf
assert tf.test.is_built_with_cuda() and compiled
print("cudnn", ctypes.CDLL("libcudnn.so.9").cudnnGetVersion() // 100)
"""


@pytest.mark.docker
def test_the_cuda_image_has_all_that_a_gpu_needs_and_the_cpu_images_versions(work, images):
    cuda = stock_image(images, "gpu")
    work.write("cuda.py", CUDA)
    work.job(
        network=False, targets={"a": {}, "b": {"image": cuda.name, "command": "python cuda.py"}}
    )
    done = work.compare()

    assert done.log("b").endswith("cudnn 910\n"), "9.11 dropped the P100 and V100"
    cpu_facts, gpu_facts = work.journal("target")
    assert cpu_facts["versions"] == gpu_facts["versions"]


def test_the_process_engine_gets_a_python_that_is_not_installed(work):
    work.tool("python3.7", "#!/bin/sh\nexit 127\n")
    script = """
        import sys, numpy as np, tensorflow as tf
        model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=(2,))])
        model.compile("sgd", "mse")
        model.fit(np.ones((8, 2)), np.ones(8), epochs=2, verbose=0)
    """
    requirements = ["tensorflow==2.1.0", "protobuf<3.21", "numpy<1.19"]
    work.job(script, engine="process", python="3.7", requirements=requirements)
    done = work.compare()

    assert len(done.runs()[0]["epoch_seconds"]) == 2
    assert work.journal("target")[0]["versions"]["python"].startswith("3.7.")
