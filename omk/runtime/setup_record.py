"""Keeps in a session how it ran, so that it goes on in the same way when it is resumed."""

from pathlib import Path

import msgspec

from omk.ai.messages import CustomMessage
from omk.sessions.entries import CustomEntry
from omk.sessions.tree import SessionTree

TYPE = "omk.setup"


class Setup(msgspec.Struct):
    """The folder with which a session last ran, and the user's choice of its tools."""

    cwd: str
    toolsets: dict[str, bool] = {}
    """Those that the user switched on or off."""
    tools: dict[str, bool] = {}
    """The same for single tools."""
    only: list[str] | None = None
    """What `--tools` named."""


def last_setup(tree: SessionTree) -> Setup:
    """Of any branch: going back in the conversation does not take back a choice of tools."""
    for entry in reversed(tree.entries):
        if isinstance(entry, CustomEntry) and entry.custom_type == TYPE:
            try:
                return msgspec.convert(entry.data, Setup)
            except msgspec.ValidationError:
                continue
    return Setup(tree.header.cwd)


def record_setup(tree: SessionTree, cwd: Path, chosen: Setup) -> CustomMessage | None:
    """Returns what the model must be told, if its earlier paths began in another folder."""
    before = last_setup(tree)
    has_choice = chosen != Setup(chosen.cwd)
    now = msgspec.structs.replace(chosen, cwd=str(cwd) if before.cwd or has_choice else "")
    if now != before:
        tree.append(CustomEntry(TYPE, msgspec.to_builtins(now)))
    if before.cwd in ("", now.cwd):
        return None
    text = f"The working directory is now {cwd}. Before this message it was {before.cwd}."
    return CustomMessage(TYPE, text, display=False)
