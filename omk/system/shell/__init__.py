"""Reads shell code without running it."""
