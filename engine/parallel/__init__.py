"""Sharing a batch among devices and processes, or taking it in parts."""
