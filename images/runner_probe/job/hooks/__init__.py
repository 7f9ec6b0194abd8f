"""Each hook watches one kind of training loop, and reports its epochs and steps to a Recorder."""

HOOKS = {
    "keras": ("keras", "tf_keras", "tensorflow"),
}
"""For each hook, the packages that it watches. Its `install()` runs before the first one loads."""
