"""Makes, confirms and stores cases."""
