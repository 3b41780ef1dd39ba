"""The tools that come with omk. Each is imported when it is first asked for."""

import importlib

from omk.agent.tool import Tool

DEFAULT = ("read", "bash", "edit", "write")
NAMES = (*DEFAULT, "grep", "find", "ls")


def load(name: str) -> Tool:
    """The tool called `name`, which is one of NAMES."""
    loaded: Tool = importlib.import_module(f"omk.tools.{name}").TOOL
    return loaded
