"""Keeps the file tools of an agent in its copy.

They run inside omk, where no mount applies, and output often names files by the project's paths.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omk.api import Amend, Block, OmkError, ToolCheck, resolve_path

from .view import CopyView


def redirect_call(check: ToolCheck, view: CopyView, cwd: Path) -> Amend | Block | None:
    """Give a call that names one of the user's files the copy's instead."""
    if check.effects is None:
        return None
    overlays = view.overlays()
    moves = {path: _to_read(_in_copy(path, view), view) for path in check.effects.reads}
    for path in check.effects.writes:
        moves[path] = _in_copy(path, view)
        if any(moves[path].is_relative_to(overlay.target) for overlay in overlays):
            return Block(f"{path} is an installed dependency, which only a command can change.")
    if view.seal and (refusal := view.seal.call_refusal(check.effects, moves)):
        return Block(refusal)
    moves = {path: moved for path, moved in moves.items() if moved != path}
    if not moves:
        return None
    amended = _with_paths(check.input, moves, cwd)
    if amended != check.input:
        return Amend(amended)
    path, moved = next(iter(moves.items()))
    return Block(f"You work in a copy of the project. Use {moved} in place of {path}.")


def _in_copy(path: Path, view: CopyView) -> Path:
    real = Path(os.path.realpath(path))
    if any(real.is_relative_to(folder) for folder in view.state_folders()):
        return path
    moved = view.redirect.path(real)
    return path if moved == real else moved


def _to_read(path: Path, view: CopyView) -> Path:
    """Outside the mounts, a dependency's file is in one of its overlay's layers."""
    for sources, upper, target in view.overlays():
        if path.is_relative_to(target):
            layers = [folder / path.relative_to(target) for folder in (*sources, upper)]
            # A folder of an upper layer has only what was changed, so the lowest is the fullest.
            files = [x for x in reversed(layers) if x.is_file()]
            return next(iter(files or [x for x in layers if x.exists()]), layers[0])
    return path


def _with_paths(value: Any, moves: Mapping[Path, Path], cwd: Path) -> Any:
    """A call's input, with each value that is one of these paths replaced."""
    if isinstance(value, dict):
        return {key: _with_paths(inner, moves, cwd) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_paths(inner, moves, cwd) for inner in value]
    if not isinstance(value, str) or not value or "\n" in value:
        return value
    try:
        return str(moves.get(resolve_path(value, cwd), value))
    except (OmkError, ValueError):
        return value
