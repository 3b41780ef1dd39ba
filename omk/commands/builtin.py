"""Installs omk's own slash commands: every module of this package that has an `install`."""

import importlib
from pathlib import Path

from omk.runtime.session import Session


def install_all(session: Session) -> None:
    for file in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        module = importlib.import_module(f"omk.commands.{file.stem}")
        if install := getattr(module, "install", None):
            install(session)
