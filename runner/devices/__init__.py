"""The `device` option, nvidia-smi's output, and the choice of a GPU. Nothing here does I/O."""
