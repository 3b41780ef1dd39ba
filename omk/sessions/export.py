"""Copies of a session that leave omk's folders."""

import re
from pathlib import Path

from omk.ai.messages import BashExecutionMessage
from omk.errors import OmkError
from omk.sessions.entries import Entry, Label, MessageEntry, now_iso
from omk.sessions.lines import amend
from omk.sessions.listing import header_of
from omk.sessions.load import parse
from omk.sessions.tree import SessionTree
from omk.system.files import write_safely


def redacted_copy(tree: SessionTree) -> SessionTree:
    leaf = tree.leaf_id
    copy = _tree_of(tree, tree.redacted_lines(tree.entries.copy()))
    copy.move(leaf)
    return copy


def shared_copy(tree: SessionTree) -> SessionTree:
    """For other people: only the current branch, without what the user kept from the model."""
    shown = [entry for entry in tree.branch() if not _is_private(entry)]
    ids = {entry.id for entry in shown}
    shown = [x for x in shown if not isinstance(x, Label) or x.target_id in ids]
    parents = [None, *(entry.id for entry in shown)]
    lines = zip(tree.redacted_lines(shown), parents, strict=False)
    return _tree_of(tree, [amend(line, parentId=parent) for line, parent in lines])


def _is_private(entry: Entry) -> bool:
    message = entry.message if isinstance(entry, MessageEntry) else None
    return isinstance(message, BashExecutionMessage) and message.exclude_from_context


def _tree_of(tree: SessionTree, lines: list[bytes]) -> SessionTree:
    contents = parse([tree.raw(), *lines], Path())
    assert contents is not None
    return SessionTree(contents)


def default_name(tree: SessionTree) -> str:
    return f"omk-session-{re.sub(r'[^A-Za-z0-9._-]', '-', tree.header.id)[:100]}.html"


def export_jsonl(tree: SessionTree, path: Path) -> Path:
    """The active branch as a session file of its own."""
    lines = [amend(tree.raw(), timestamp=now_iso()), *tree.redacted_lines(tree.branch())]
    return write_export(tree, path, b"\n".join(lines) + b"\n")


def write_export(tree: SessionTree, path: Path, data: bytes) -> Path:
    """Replaces an earlier export, but never a session, whose other branches would be lost."""
    header = header_of(path)
    if header and (header.id != tree.header.id or header.timestamp <= tree.header.timestamp):
        raise OmkError(f"{path} is a session, and an export would replace it. Choose another name.")
    try:
        write_safely(path, data, mode=0o600)
    except OSError as error:
        raise OmkError(f"Cannot export to {path}: {error.strerror}.") from None
    return path
