"""What Claude Code calls omk's tools, in rules and in hooks' matchers."""

_NAMES = {
    "bash": ("Bash",),
    "read": ("Read",),
    "write": ("Write",),
    "edit": ("Edit", "MultiEdit"),
    "grep": ("Grep",),
    "find": ("Glob",),
    "ls": ("LS",),
    "todo": ("TodoWrite",),
}


def names_of(tool: str) -> tuple[str, ...]:
    """Claude Code's first, and omk's own last."""
    return (*_NAMES.get(tool, ()), tool)
