"""The stored format, which docs/results.md describes."""
