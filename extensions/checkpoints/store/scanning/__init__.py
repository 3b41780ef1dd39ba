"""Finds out what the working tree holds now, at the least cost that gives an exact answer."""
