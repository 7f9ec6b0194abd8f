"""Reaching a machine, claiming it, and getting its targets ready to run."""
