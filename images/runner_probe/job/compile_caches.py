"""Points the caches of torch.compile, Triton and JAX at a folder that the runner keeps and watches.

So all runs that count start alike, and the user's own caches are neither read nor written.

This loads with every Python process of the job, so it imports only what `startup` does.
"""

import os

from runner_probe.job.imports import after_import, before_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict

ENTRIES = ("inductor/fxgraph/*/*/*", "inductor/*/*.so", "triton/*", "jax/*-cache")
"""The paths that a compilation adds. Locks and logs change in every run, and are not among them."""
_FOLDERS = {"TORCHINDUCTOR_CACHE_DIR": "inductor", "TRITON_CACHE_DIR": "triton"}
_JAX_OPTION = "jax_compilation_cache_dir"


def for_job(inherited: "Dict[str, str]", root: str) -> "Dict[str, str]":
    """Returns the variables that the job starts with. JAX has a cache only if the job asks."""
    folders = dict(_FOLDERS)
    if inherited.get(_JAX_OPTION.upper()):
        folders[_JAX_OPTION.upper()] = "jax"
    return {name: os.path.join(root, folder) for name, folder in folders.items()}


def install(root: str) -> None:
    """Also catches the folders that the script names after it has started."""
    for package in ("torch._inductor", "triton"):
        before_import([package], lambda: _move_variables(root))
    after_import("torch._inductor.runtime.cache_dir_utils", lambda m: _move_inductor(m, root))
    after_import("jax", lambda jax: _move_jax(jax.config, root))


def _move_variables(root: str) -> None:
    for name, folder in _FOLDERS.items():
        if not os.getenv(name, "").startswith(root + os.sep):
            os.environ[name] = os.path.join(root, folder)


def _move_inductor(module: "Any", root: str) -> None:
    named = module.cache_dir

    def cache_dir() -> "Any":
        _move_variables(root)
        return named()

    module.cache_dir = cache_dir
    if hasattr(module, "default_cache_dir"):
        # Inductor keeps its precompiled headers here, whatever the variable says.
        module.default_cache_dir = lambda: os.path.join(root, "inductor")


def _move_jax(config: "Any", root: str) -> None:
    original = config.update

    def update(name: str, val: "Any") -> None:  # The names are JAX's.
        original(name, os.path.join(root, "jax") if name == _JAX_OPTION and val else val)

    config.update = update
    if getattr(config, _JAX_OPTION, None):
        update(_JAX_OPTION, getattr(config, _JAX_OPTION))
