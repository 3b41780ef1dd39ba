"""`omk doctor`: checks the set-up, and says how to mend each finding. It contacts no server."""

import argparse
import asyncio
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from omk import __version__
from omk.api.events import Checkup
from omk.api.ui import UI, Level
from omk.config import paths, trust
from omk.config.keys import load_keymap
from omk.config.packages.configured import active_packages
from omk.config.packages.review import missing_dependencies, review_package
from omk.config.settings.guard_keys import misspelt_guards
from omk.config.settings.layer import FOREIGN_KEYS
from omk.config.settings.unused import is_pis
from omk.errors import OmkError
from omk.runtime.assembly import load_project
from omk.runtime.options import SessionOptions
from omk.runtime.session import Session
from omk.system.programs import find_program
from omk.system.text import plural, printable
from omk.system.wording import listed
from omk.view.theme import load_theme, theme_names

Finding = tuple[Literal["ok", "note", "problem"], str]
_MARKS = {"ok": ("✓", 32), "note": ("·", 33), "problem": ("✗", 31)}
_MAX_NAMED_FILES = 20
_UNUSED = "Found, but not used"
_PROGRAMS = {
    "git": "/undo, checks and git packages need it",
    "rg": "grep and find are slower without ripgrep",
    "gh": "/share needs the GitHub CLI",
}


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "omk doctor", description="Check the set-up. Exit 1 on a problem."
    )
    parser.add_argument("-a", "--approve", action="store_true", help="trust this project this once")
    sections = asyncio.run(_examine(parser.parse_args(argv).approve))
    print(f"omk {__version__} on Python {sys.version.split()[0]}")
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for title, findings in sections.items():
        print(f"\n{title}")
        for kind, text in dict.fromkeys(findings):
            mark, colour = _MARKS[kind]
            mark = f"\x1b[{colour}m{mark}\x1b[0m" if coloured else mark
            print(f"  {mark} " + printable(text).replace("\n", "\n    "))
    count = len({f for findings in sections.values() for f in findings if f[0] == "problem"})
    summary = f"{plural(count, 'problem')}." if count else "No problems."
    if unused := sections.get(_UNUSED):
        summary += f" omk does not act on {plural(len(unused), 'part')} of your set-up."
    print(f"\n{summary}")
    return 1 if count else 0


class _RecordingUI(UI):
    """A UI that collects warnings and errors instead of printing them."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def notify(self, message: str, level: Level = "info") -> None:
        if level != "info":
            self.warnings.append(message)


async def _examine(approve: bool) -> dict[str, list[Finding]]:
    ui = _RecordingUI()
    try:
        session = await load_project(SessionOptions(trust=approve or None, quiet=True), ui, "print")
    except OmkError as error:
        return {"Configuration": [("problem", f"{error}\nThe other checks wait for that.")]}
    try:
        checkup = Checkup()
        await session.events.emit(checkup)
        extensions = [*_extensions(session), *_problems([*ui.warnings, *checkup.problems])]
        extensions += [("ok", text) for text in checkup.facts]
        ui.warnings.clear()
        sections: dict[str, list[Finding]] = {
            "Settings": list(_settings(session)),
            "Models": [*_models(session), *_problems(ui.warnings)],
            "Project": list(_project(session)),
            "Resources": list(_resources(session)),
            "Packages": list(_packages(session)),
            "Extensions": extensions + [("note", text) for text in checkup.notes],
            "Programs": list(_programs(session)),
        }
        if unused := await session.review_setup(thorough=True):
            sections[_UNUSED] = [("note", text) for text in unused]
        return sections
    finally:
        await session.close()


def _problems(texts: Sequence[str]) -> list[Finding]:
    return [("problem", text) for text in texts]


def _settings(session: Session) -> Iterator[Finding]:
    store = session.settings
    for layer in store.layers:
        file = paths.short_path(layer.path)
        if layer.path.exists() and not layer.warnings:
            yield "ok", file
        yield from _problems(layer.warnings)
        for key in layer.unknown:
            if key not in (*FOREIGN_KEYS, *store.claimed) and not is_pis(layer.path):
                yield "problem", f'{file}: nothing reads "{key}". Remove it, or load its extension.'
    if not store.user.path.exists():
        yield "ok", f"The defaults: there is no {paths.short_path(store.user.path)}"
    yield from _problems(misspelt_guards(store))
    yield from _problems(load_keymap().warnings)


def _models(session: Session) -> Iterator[Finding]:
    session.route.choose(None, None)
    problem = session.route.problem
    yield from _problems([text for text in session.workspace.models.warnings() if text != problem])
    if problem:
        yield "problem", problem
    elif model := session.route.model:
        yield "ok", f"The default is {model.ref}, with {session.workspace.models.key_source(model)}"
    if keyed := [x.id for x in session.workspace.models.providers() if x.has_credentials]:
        yield "ok", f"Credentials for {', '.join(keyed)} (found, not tried)"
    chains = session.route.chains()
    yield from _problems(broken := chains.problems())
    for name in () if broken else session.settings.current.routes:
        for link in chains.route(name).links:
            if missing := session.workspace.models.explain_missing_key(link.model):
                yield "problem", f'The route "{name}" skips {link.model.ref}. {missing}'
    if (file := paths.agent_dir() / "auth.json").exists() and file.stat().st_mode & 0o077:
        yield "problem", f"Others can read your keys. Run: chmod 600 {paths.short_path(file)}"


def _project(session: Session) -> Iterator[Finding]:
    items = trust.project_items(session.cwd)
    if skipped := session.workspace.project.skipped():
        way = "Use /trust in omk, or check them with omk doctor --approve."
        yield "note", "\n".join(["Not trusted, so these are off:", *skipped, way])
    else:
        yield "ok", "Trusted" if items else "It has no omk configuration that needs trust"


def _resources(session: Session) -> Iterator[Finding]:
    found = session.workspace.project.resources
    counts = {
        "skill": len(found.skills),
        "template": len(found.templates),
        "context file": len(found.context_files),
        "path rule": len(found.rules),
    }
    yield "ok", ", ".join(plural(count, noun) for noun, count in counts.items())
    for label, files in (("Always read", found.context_files), ("Read by path", found.rules)):
        if names := [paths.short_path(x.path) for x in files]:
            yield "ok", f"{label}: {listed(names, _MAX_NAMED_FILES)}"
    for each in (x for x in found.diagnostics if x.type != "unused"):
        yield "note" if each.type in ("note", "collision") else "problem", each.message
    for name in [session.settings.current.theme, *theme_names(found.theme_files)]:
        try:
            load_theme(name, found.theme_files)
        except OmkError as error:
            yield "problem", str(error)


def _packages(session: Session) -> Iterator[Finding]:
    workspace = session.workspace
    packages = active_packages(session.settings, [])
    for package in packages:
        if not package.entry.enabled:
            yield "ok", f"{package.label} is switched off"
            continue
        review = review_package(package, workspace.extensions.package_reviewers)
        if review.is_empty:
            yield "problem", f"{package.label} loads nothing. Mend, update or remove it."
        else:
            yield "ok", f"{package.label}: {review.summary}"
        yield from _problems(missing_dependencies(package, packages))
    if not packages:
        yield "ok", "None is installed"


def _extensions(session: Session) -> Iterator[Finding]:
    yield (
        "ok",
        f"Loaded: {', '.join(x.name for x in session.workspace.extensions.loaded) or 'none'}",
    )
    if broken := session.workspace.extensions.broken_guard:
        yield "problem", f"omk does not start without its guards. {broken}"
    yield from _problems(session.workspace.extensions.clashes())
    known = session.toolbox.toolsets()
    for name in session.settings.current.toolsets:
        if name not in known:
            yield "problem", f'"with" names no toolset "{name}". There are: {", ".join(known)}.'


def _programs(session: Session) -> Iterator[Finding]:
    shell = session.settings.current.shell_path or "bash"
    if found := shutil.which(Path(shell).expanduser()):
        yield "ok", f"{shell}: {found}"
    else:
        yield "problem", f"The shell {shell} was not found. Install it, or set shellPath."
    for name, why in _PROGRAMS.items():
        found = find_program(name)
        yield ("ok", f"{name}: {found}") if found else ("note", f"No {name} on PATH: {why}.")
