"""Decides when `--quick` stops a training. It knows no framework: see docs/quick.md."""
