"""Imports an extension's code, and says where in it an error arose."""

import contextlib
import gc
import importlib
import importlib.util
import io
import itertools
import os
import stat
import sys
import traceback
from pathlib import Path
from types import ModuleType

from omk.config import installation, paths
from omk.config.resources.collection import Source
from omk.system.patterns import lazy_pattern

_GUARD_EVENT = lazy_pattern(rb"""["'](tool_call|tool_check|shell_start|user_bash)["']""")
_numbers = itertools.count(1)


def bundled_sources() -> list[Source]:
    found = sorted(paths.bundled("extensions").glob("*/__init__.py"))
    return [Source(file.parent, "bundled", "user", "top-level") for file in found]


def import_source(source: Source) -> ModuleType:
    """A fresh copy each time, so that reloads see edits and sessions share no state."""
    if source.dependencies and str(source.dependencies) not in sys.path:
        sys.path.append(str(source.dependencies))  # last, so that omk's own versions win
    if source.entry_point:
        return importlib.import_module(source.entry_point.partition(":")[0])
    file = source.path / "__init__.py" if source.path.is_dir() else source.path
    name = f"omk_extension_{next(_numbers)}"
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise ImportError("an extension is a .py file, or a folder with an __init__.py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Cached bytecode would litter the project, and hide an edit made within the same second.
    was = sys.dont_write_bytecode
    sys.dont_write_bytecode = was or source.source != "bundled"
    try:
        spec.loader.exec_module(module)
    finally:
        sys.dont_write_bytecode = was
    return module


def forget(module: ModuleType) -> None:
    if module.__name__.startswith("omk_extension_"):
        loaded = list(sys.modules)  # a thread may be importing
        inside = f"{module.__name__}."
        later = itertools.takewhile(module.__name__.__ne__, reversed(loaded))
        for name in [module.__name__, *(name for name in later if inside in name)]:
            sys.modules.pop(name, None)


def flush_open_files() -> None:
    """For files that extensions leave open, whose buffers Python may drop with their module."""
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                if stat.S_ISREG(os.fstat(each.fileno()).st_mode):  # a pipe could block
                    each.flush()


def locate(error: BaseException, root: Path) -> str:
    """`file:line: Error: text`, for the innermost line that is the extension's own."""
    root = root.parent if root.name == "__init__.py" else root
    frames = traceback.extract_tb(error.__traceback__)
    places = [(f.filename, f.lineno) for f in frames if Path(f.filename).is_relative_to(root)]
    text = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        places, text = [(error.filename, error.lineno)], error.msg
    where = (
        f"{paths.short_path(places[-1][0])}:{places[-1][1]}" if places else paths.short_path(root)
    )
    return installation.with_likely_cause(f"{where}: {type(error).__name__}: {text}")


def may_guard(source: Source) -> bool:
    """Whether an extension was given for this run, or its code names an event that stops calls."""
    if source.source == "bundled":
        return False
    if source.scope == "temporary":
        return True
    files = source.path.rglob("*.py") if source.path.is_dir() else [source.path]
    try:
        return any(_GUARD_EVENT.search(file.read_bytes()) for file in files)
    except OSError:
        return True
