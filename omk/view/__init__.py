"""Turns events and entries into styled lines. Shared by the front ends; free of Textual."""
