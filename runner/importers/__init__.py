"""Turns logs, tables and totals that were made elsewhere into a results folder."""

from runner.importers.importing import import_sources

__all__ = ["import_sources"]
