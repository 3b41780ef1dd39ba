"""Runs the subcommands that extensions add, such as `omk workflow`.

The first word of a command line is a subcommand or a prompt. Only activating the extensions can
tell for certain, but a prompt's session would then activate them a second time. So their source
code is searched first, and they are activated here only if one of them may have that subcommand.
"""

import ast
import contextlib
import importlib.util
import io
import re
import sys
from inspect import signature
from pathlib import Path

from omk.api.ui import UI
from omk.config import trust
from omk.config.resources.collection import Source, find_extensions
from omk.config.settings.store import SettingsStore
from omk.errors import OmkError
from omk.runtime.assembly import load_project
from omk.runtime.extensions.loader import bundled_sources, locate
from omk.runtime.options import SessionOptions
from omk.system.threads import call


async def run_subcommand(argv: list[str]) -> int | list[str] | None:
    """What the extension's subcommand of this name returns, or None if there is none."""
    name, *arguments = argv
    # Running it runs extensions, so the flags that restrict them hold here too.
    options = SessionOptions(
        no_extensions=bool({"-ne", "--no-extensions"} & set(argv)),
        trust=False if {"-na", "--no-approve"} & set(argv) else None,
    )
    if not any(_may_offer(source, name) for source in _sources(options)):
        return None
    # Notices wait for the session proper, in case the word is a prompt after all.
    with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
        session = await load_project(options, UI(), "print")
    try:
        for extension in session.workspace.extensions.loaded:
            if handler := extension.offer.subcommands.get(name):
                try:
                    given = (arguments, session.ctx)[: len(signature(handler.function).parameters)]
                    outcome = await call(handler.function, *given)
                    return outcome if isinstance(outcome, list) else int(outcome or 0)
                except OmkError:
                    raise
                except Exception as error:
                    raise OmkError(f"omk {name} failed: {locate(error, extension.path)}") from None
        return None
    finally:
        await session.close()


def _sources(options: SessionOptions) -> list[Source]:
    settings = SettingsStore(options.cwd, False)
    if options.trust is None:
        default = settings.current.default_project_trust
        settings.trust(trust.trusted_folders(settings.paths, default))
    return [*bundled_sources(), *find_extensions(options.cwd, settings, options)]


def _may_offer(source: Source, name: str) -> bool:
    """False only if the code shows that it does not."""
    # This name, or one that is computed. A handler of `project_trust` can let in more extensions.
    pattern = rf"""\.subcommand\(\s*+(?:.{re.escape(name)}["']|(?!["'][\w:.-]+["']\s*\)))"""
    pattern += r"""|["']project_trust["']"""
    try:
        codes = [file.read_bytes() for file in _files(source)]
        if any(re.search(pattern.encode(), code) for code in codes):
            return True
        return source.source != "bundled" and _may_delegate([*map(ast.parse, codes)])
    except (OSError, SyntaxError, ValueError, RecursionError):
        return True


def _files(source: Source) -> list[Path]:
    path = source.path
    if source.entry_point:
        spec = importlib.util.find_spec(re.split(r"[.:]", source.entry_point)[0])
        if spec is None or spec.origin is None:
            raise FileNotFoundError(source.entry_point)
        path = Path(spec.origin)
    if source.source == "bundled":  # these declare their subcommands as they are activated
        return [path / "__init__.py"]
    if path.name == "__init__.py":
        path = path.parent
    return list(path.rglob("*.py")) if path.is_dir() else [path]


def _may_delegate(modules: list[ast.Module]) -> bool:
    """Whether the extension imports a library, and may hand `activate`'s argument to it."""
    nodes = [node for module in modules for node in ast.walk(module)]
    imported = [x.name for node in nodes if isinstance(node, ast.Import) for x in node.names]
    imported += [x.module or "" for x in nodes if isinstance(x, ast.ImportFrom) and not x.level]
    if {name.partition(".")[0] for name in imported} <= {"omk", *sys.stdlib_module_names}:
        return False
    functions = (x for x in nodes if isinstance(x, ast.FunctionDef | ast.AsyncFunctionDef))
    activate = next((x for x in functions if x.name == "activate" and x.args.args), None)
    if activate is None:
        return True
    body = list(ast.walk(activate))
    uses = {x for x in body if isinstance(x, ast.Name) and x.id == activate.args.args[0].arg}
    return bool(uses - {x.value for x in body if isinstance(x, ast.Attribute)})
