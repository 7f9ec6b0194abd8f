"""Means, speedups and rankings, with their intervals."""
