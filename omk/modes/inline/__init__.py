"""`omk --inline`: the interactive session in the terminal's own scrollback."""
