"""Environments that are built from a project's own files: see docs/environments.md."""
