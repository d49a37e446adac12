"""Recorded in each run, and part of the key of cached features."""

__version__ = "0.4.1"
