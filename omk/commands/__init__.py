"""The built-in slash commands of the interactive front ends."""
