"""Reads what the host asks of one run. The host's `ProbeSpec` describes the keys."""

import json
import os
from typing import Any, Dict, List, Optional

from runner_probe import variables
from runner_probe.job import compile_caches

_BOOT = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "boot")


class Spec:
    def __init__(self, path: str) -> None:
        with open(path, encoding="utf-8") as file:
            keys = json.load(file)
        self.command: List[str] = keys["command"]
        self.workdir: str = os.path.abspath(keys["workdir"])
        self.root: str = os.path.abspath(keys.get("root") or self.workdir)
        self.python_path: List[str] = keys.get("python_path") or []
        self.original_project: Optional[str] = keys.get("original_project")
        self.copied_project = os.path.join(self.workdir, keys.get("copied_project") or ".")
        self.scratch: str = os.path.abspath(keys["scratch"])
        self.timeout_seconds: Optional[float] = keys.get("timeout_seconds")
        self.epoch_pattern: Optional[str] = keys.get("epoch_pattern")
        self.precision: Optional[str] = keys.get("precision")
        self.xla: Optional[bool] = keys.get("xla")
        self.settings: Dict[str, Any] = keys.get("settings") or {}
        self.seed: Optional[int] = keys.get("seed")
        self.cpus: List[int] = keys.get("cpus") or []
        self.memory_bytes: Optional[int] = keys.get("memory_bytes")
        self.isolate_network = bool(keys.get("isolate_network"))
        self.protect_user_files = bool(keys.get("protect_user_files"))
        self.parent_pid: Optional[int] = keys.get("parent_pid")
        self.cache_folder: Optional[str] = keys.get("cache_folder")
        self.compiled_in: str = os.path.abspath(keys.get("compiled_in") or self.scratch)
        self.compile_afresh = bool(keys.get("compile_afresh"))
        self.cache_kernels = bool(keys.get("cache_kernels"))
        self.gpu_uuid: Optional[str] = keys.get("gpu_uuid")
        self.gpu_uuids: List[str] = keys.get("gpu_uuids") or []
        self.outputs: List[str] = keys.get("outputs") or []
        self.all_output = bool(keys.get("all_output"))
        self.diagnose = bool(keys.get("diagnose"))
        self.record_curve = bool(keys.get("record_curve"))
        self.quick_seconds: Optional[float] = keys.get("quick_seconds")
        self.patience_seconds: Optional[float] = keys.get("patience_seconds")
        self.total_steps: Optional[int] = keys.get("total_steps")
        self.warmup: Optional[int] = keys.get("warmup")

    @property
    def gpus(self) -> List[str]:
        """The UUIDs of the job's GPUs, whether it has none, one or several."""
        return self.gpu_uuids or ([self.gpu_uuid] if self.gpu_uuid else [])

    @property
    def compiled(self) -> str:
        # Images may run as different users, who could not write to each other's files.
        parent = self.scratch if self.compile_afresh else self.compiled_in
        return os.path.join(parent, f"compiled-{os.getuid()}")

    def job_environment(self) -> Dict[str, str]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(variables.PREFIX)}
        own = [os.path.normpath(os.path.join(self.workdir, path)) for path in self.python_path]
        added = {
            "PYTHONPATH": os.pathsep.join(filter(None, [_BOOT, inherited.get("PYTHONPATH"), *own])),
            "PYTHONUNBUFFERED": 1,
            "PWD": self.workdir,
            variables.SCRATCH: self.scratch,
            variables.COMPILED: self.compiled,
            variables.SEED: self.seed,
            variables.PRECISION: self.precision,
            variables.XLA: self.xla,
            variables.GPU: ",".join(self.gpus) or None,
            variables.DIAGNOSE: self.diagnose or None,
            variables.CURVE: self.record_curve or None,
            variables.QUICK: None if self.epoch_pattern else self.quick_seconds,
            variables.PATIENCE: self.patience_seconds,
            variables.TOTAL_STEPS: self.total_steps,
            variables.WARMUP: self.warmup,
            variables.WRITABLE: self.root if self.protect_user_files else None,
        }
        added.update((variables.SETTING + name, value) for name, value in self.settings.items())
        if self.original_project and self.protect_user_files:
            added[variables.ORIGINAL_PROJECT] = self.original_project
            added[variables.COPIED_PROJECT] = self.copied_project
        inherited.update((name, str(value)) for name, value in added.items() if value is not None)
        inherited.update(compile_caches.for_job(inherited, self.compiled))
        return inherited
