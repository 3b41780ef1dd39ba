"""The front ends other than the full-screen app."""
