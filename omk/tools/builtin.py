"""The tools that come with omk, by name."""

import importlib
import re

from msgspec.structs import replace

from omk.agent.tool import Tool
from omk.ai.model import Model
from omk.tools.declared import TOOLS

DEFAULT = ("read", "bash", "edit", "write")
NAMES = (*DEFAULT, "grep", "find", "ls")
PATCH = "apply_patch"
READING = frozenset({"read", "bash"})
"""A model needs one of these to open a file that omk names to it."""


def load(name: str) -> Tool:
    """The tool called `name`, which is one of NAMES."""
    loaded: Tool = TOOLS.get(name) or importlib.import_module(f"omk.tools.{name}").TOOL
    return replace(loaded, alternate=load(PATCH)) if name == "edit" else loaded


def is_trained_on_patches(model: Model) -> bool:
    return bool(re.search(r"gpt-(4\.1|[5-9]|oss|daybreak)|codex", model.id.lower()))


def main_name(name: str) -> str:
    """`apply_patch` is switched on and off with `edit`."""
    return "edit" if name == PATCH else name
