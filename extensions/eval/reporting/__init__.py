"""Turns trials into pass rates, advice, a table and a page."""
