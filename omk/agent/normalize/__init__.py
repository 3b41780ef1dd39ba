"""Turns a call in another harness's spelling into omk's own, before any event or guard sees it."""
