"""The public surface for extensions."""
