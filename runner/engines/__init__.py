"""Starts a run in a container or as a plain process, behind the protocol in base.py."""
