"""The patch format of OpenAI's models: its grammar, its matching, and the files that it changes."""
