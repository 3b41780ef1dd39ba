"""Commands in on stdin, answers and events out on stdout, one JSON object per line."""
