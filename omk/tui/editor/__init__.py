"""The message editor as a Textual widget."""
