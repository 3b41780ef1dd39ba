"""Ordered chains of models, their health, and the way along a chain when one fails."""
