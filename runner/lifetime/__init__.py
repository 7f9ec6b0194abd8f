"""Ending threads, processes and temporary folders cleanly, however the runner ends."""
