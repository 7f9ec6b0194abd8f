"""Runs a job on ready machines in a fair order, and stores what each run did."""
