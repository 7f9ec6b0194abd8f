"""The `facts` command: describes this machine and interpreter, without importing a framework."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from typing import Any, Dict, List, Optional

from runner_probe import system
from runner_probe.supervisor import network

_LIBRARIES = ("tensorflow", "keras", "tf_keras", "jax", "torch", "numpy")
_INSTALLED = re.compile(r"(?P<name>\w+)-(?P<version>\d[^-]*)(-py[\d.]+)?\.(dist|egg)-info$")
_TENSORFLOW_BUILDS = re.compile(r"tensorflow_(cpu|gpu|macos|aarch64|cpu_aws|rocm)$|tf_nightly")
_CUDA_VARIABLES = re.compile(r"PATH$|LD_|CUDA|CUDNN|NVIDIA_|KERAS_|TF_|XLA_|JAX_|(PY)?TORCH_")


def gather(search_path: List[str]) -> Dict[str, Any]:
    boot_id = system.read("/proc/sys/kernel/random/boot_id")
    return {
        "machine_id": hashlib.sha256(boot_id.encode()).hexdigest()[:16] if boot_id else None,
        "machine_type": _machine_type(),
        "architecture": platform.machine(),
        "kernel": platform.release(),
        "cpu_model": _cpu_model(),
        "machine_cores": os.cpu_count(),
        "machine_memory_bytes": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "allowed_cores": physical_first(system.allowed_cores()),
        "free_disk_bytes": shutil.disk_usage(os.path.dirname(os.path.abspath(__file__))).free,
        "can_isolate_network": network.can_isolate(),
        "interpreter": sys.executable,
        "environment_id": _environment_id(search_path),
        "versions": _versions(search_path),
    }


def physical_first(cores: List[int], folder: str = "/sys/devices/system/cpu") -> List[int]:
    """Puts one thread of each physical core first, so that `cpus: 2` gets two whole cores."""
    threads: Dict[str, List[int]] = {}
    for core in cores:
        siblings = system.read(f"{folder}/cpu{core}/topology/thread_siblings_list")
        threads.setdefault(siblings or f"only {core}", []).append(core)
    ranked = [(rank, core) for group in threads.values() for rank, core in enumerate(group)]
    return [core for _, core in sorted(ranked)]


def _machine_type() -> Optional[str]:
    parts = [system.read("/sys/class/dmi/id/" + name) for name in ("sys_vendor", "product_name")]
    return " ".join(part.strip() for part in parts if part).strip() or None


def _cpu_model() -> Optional[str]:
    named = system.field("/proc/cpuinfo", "model name")
    if named:
        return named
    # Arm's /proc/cpuinfo holds only part numbers, and a Mac has none.
    mac = platform.system() == "Darwin"
    command = ["sysctl", "machdep.cpu.brand_string"] if mac else ["lscpu"]
    try:
        text = subprocess.check_output(command, env=dict(os.environ, LC_ALL="C"), timeout=5)
    except (OSError, subprocess.SubprocessError):
        return None
    match = re.search(r"(?:Model name|brand_string):\s*(\w.*)", text.decode("utf-8", "replace"))
    return match.group(1) if match else None


def _environment_id(search_path: List[str]) -> str:
    """Returns a hash that changes with the packages, libraries and variables that reach CUDA."""
    settings = sorted(pair for pair in os.environ.items() if _CUDA_VARIABLES.match(pair[0]))
    keras_home = os.getenv("KERAS_HOME") or os.path.expanduser("~/.keras")
    # Installing or removing a package changes the time of its folder.
    folders = search_path + os.getenv("LD_LIBRARY_PATH", "").split(os.pathsep)
    paths = [*folders, "/etc/ld.so.cache", os.path.join(keras_home, "keras.json")]
    times = [(path, os.stat(path).st_mtime_ns) for path in paths if os.path.exists(path)]
    return hashlib.sha256(ascii((sys.version, settings, times)).encode()).hexdigest()[:16]


def _versions(search_path: List[str]) -> Dict[str, str]:
    versions = {"python": platform.python_version()}
    for folder in search_path:
        try:
            entries = sorted(os.listdir(folder))
        except OSError:
            continue
        for match in filter(None, map(_INSTALLED.match, entries)):
            name = match.group("name").lower()
            name = "tensorflow" if _TENSORFLOW_BUILDS.match(name) else name
            if name in _LIBRARIES:
                versions.setdefault(name, match.group("version"))
    return versions
