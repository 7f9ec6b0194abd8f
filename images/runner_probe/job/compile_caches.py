"""Gives each run empty caches for torch.compile, Triton and JAX, in its own scratch folder.

So every run compiles for itself, and the user's own caches are neither read nor written. A
folder that the job names is replaced by one of the same path below the scratch folder.

This loads with every Python process of the job, so it imports only what `startup` does.
"""

import os

from runner_probe.job.imports import after_import, before_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, MutableMapping

_INDUCTOR, _TRITON = "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"
_JAX_OPTION = "jax_compilation_cache_dir"


def own_folder(folder: str, scratch: str) -> str:
    """Returns the run's stand-in for a cache folder. A stand-in is returned as it is."""
    root = os.path.join(scratch, "compiled")
    path = os.path.abspath(folder)
    return path if path.startswith(root + os.sep) else root + path


def for_job(inherited: "Dict[str, str]", scratch: str) -> "Dict[str, str]":
    """Returns the variables that the job starts with. JAX has a cache only if the job asks."""
    folders = {_INDUCTOR: "/inductor", _TRITON: "/triton"}
    if inherited.get(_JAX_OPTION.upper()):
        folders[_JAX_OPTION.upper()] = "/jax"
    return {name: own_folder(folder, scratch) for name, folder in folders.items()}


def install(scratch: str) -> None:
    """Also catches the folders that the script names after it has started."""
    for package in ("torch._inductor", "triton"):
        before_import([package], lambda: _move_variables(os.environ, scratch))
    after_import("torch._inductor.runtime.cache_dir_utils", lambda m: _move_inductor(m, scratch))
    after_import("jax", lambda jax: _move_jax(jax.config, scratch))


def _move_variables(environment: "MutableMapping[str, str]", scratch: str) -> None:
    for name in (_INDUCTOR, _TRITON):
        if environment.get(name):
            environment[name] = own_folder(environment[name], scratch)


def _move_inductor(module: "Any", scratch: str) -> None:
    named, default = module.cache_dir, getattr(module, "default_cache_dir", None)

    def cache_dir() -> "Any":
        _move_variables(os.environ, scratch)
        return named()

    module.cache_dir = cache_dir
    if default:
        # Inductor keeps its precompiled headers here, whatever the variable says.
        module.default_cache_dir = lambda: own_folder(default(), scratch)


def _move_jax(config: "Any", scratch: str) -> None:
    original = config.update

    def update(name: str, val: "Any") -> None:  # The names are JAX's.
        original(name, own_folder(str(val), scratch) if name == _JAX_OPTION and val else val)

    config.update = update
    if getattr(config, _JAX_OPTION, None):
        update(_JAX_OPTION, getattr(config, _JAX_OPTION))
