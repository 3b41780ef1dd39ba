"""Paths, settings, trust and resources: everything users write for omk to read."""
