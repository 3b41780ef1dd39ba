"""Copies of a session that leave omk's folders."""

import re
from pathlib import Path

from omk.errors import OmkError
from omk.sessions.entries import now_iso
from omk.sessions.lines import amend
from omk.sessions.listing import header_of
from omk.sessions.load import parse
from omk.sessions.masking import mask_key_shapes
from omk.sessions.tree import SessionTree
from omk.system.files import write_safely


def masked_copy(tree: SessionTree, *, key_shapes: bool = False) -> tuple[SessionTree, int]:
    """The session without omk's own keys, and the count of key-shaped strings also removed."""
    leaf, count = tree.leaf_id, 0
    lines = [tree.raw(), *tree.masked_lines(tree.entries.copy())]
    for index, line in enumerate(lines if key_shapes else ()):
        lines[index], found = mask_key_shapes(line)
        count += found
    contents = parse(lines, Path())
    assert contents is not None
    copy = SessionTree(contents)
    copy.move(leaf)
    return copy, count


def default_name(tree: SessionTree) -> str:
    return f"omk-session-{re.sub(r'[^A-Za-z0-9._-]', '-', tree.header.id)[:100]}.html"


def export_jsonl(tree: SessionTree, path: Path) -> Path:
    """The active branch as a session file of its own."""
    lines = [amend(tree.raw(), timestamp=now_iso()), *tree.masked_lines(tree.branch())]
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
