"""omk, a terminal coding harness."""

__version__ = "0.1.0"
