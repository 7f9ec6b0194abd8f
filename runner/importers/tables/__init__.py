"""Epoch times in tables and lists."""
