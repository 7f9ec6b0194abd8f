"""Finds settings that make a job faster, and checks that it still trains the same."""
