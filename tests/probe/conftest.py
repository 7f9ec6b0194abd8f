import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def nvidia(tmp_path_factory):
    """The environment in which stand-ins for NVIDIA's two driver libraries load."""
    folder = tmp_path_factory.mktemp("nvidia")
    for source, library in (("cuda.c", "libcuda.so.1"), ("nvml.c", "libnvidia-ml.so.1")):
        path = Path(__file__).parent / "stand_ins" / source
        flags = ["-shared", "-fPIC", f"-Wl,-soname,{library}"]
        try:
            subprocess.run(["cc", *flags, "-o", folder / library, path], check=True)
        except FileNotFoundError:
            pytest.skip("needs a C compiler")
    return {"LD_LIBRARY_PATH": folder}
