"""The one redactor: what counts as a secret, its placeholder, and the way back to its value."""
