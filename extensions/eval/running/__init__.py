"""Replays cases: the plan, the trials, and what keeps the solution from them."""
