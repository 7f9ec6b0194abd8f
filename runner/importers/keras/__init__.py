"""Keras's console output."""
