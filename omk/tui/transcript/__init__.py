"""The transcript widget."""
