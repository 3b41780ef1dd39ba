"""The bundled workflows. Each runs as a script of its own, and its prompts are beside it."""
