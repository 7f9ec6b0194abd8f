"""Each hook watches one kind of training loop, and tells a recorder what happens in it."""

HOOKS = {
    "keras": ("keras", "tf_keras", "tensorflow"),
    "torch": ("torch",),
    "lightning": ("lightning", "pytorch_lightning"),
    "transformers": ("transformers",),
    "jax": ("jax",),
    "tensorflow": ("tensorflow",),
    "savers": ("safetensors", "orbax.checkpoint", "keras", "tensorflow"),
}
"""For each hook, the packages that it watches. Its `install()` runs before the first one loads."""
