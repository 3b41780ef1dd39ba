"""What shell code runs and touches. Apart from `omk.api`, so that start-up does not load it."""

from omk.system.shell.code import ShellCode
from omk.system.shell.options import Arguments, read_arguments
from omk.system.shell.programs import Command, Word

__all__ = ["Arguments", "Command", "ShellCode", "Word", "read_arguments"]
