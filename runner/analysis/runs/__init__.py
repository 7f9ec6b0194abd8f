"""Sorts stored runs by target and case, and measures each run."""
