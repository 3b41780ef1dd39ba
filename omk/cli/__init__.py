"""Arguments and subcommands. Imports late, so that each command pays only for itself."""
