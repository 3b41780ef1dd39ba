"""Gathers all that users write for the model: skills, templates, themes, instructions, rules."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from omk.config import paths
from omk.config.files.textfile import read_text
from omk.config.packages.index import PackageIndex
from omk.config.resources.instructions import ContextFile, InstructionReader
from omk.config.resources.locate import ResourceLocator
from omk.config.resources.rules import Rule, load_rules
from omk.config.resources.skills import Skill, load_skill
from omk.config.resources.source import Diagnostic, ResourceKind, ResourceOptions, Source
from omk.config.resources.templates import Template, load_template
from omk.config.settings.store import SettingsStore
from omk.errors import OmkError, UsageError
from omk.system.paths import relative_name
from omk.system.repository import find_project

__all__ = [
    "ContextFile",
    "Diagnostic",
    "ResourceOptions",
    "Resources",
    "Skill",
    "Source",
    "Template",
    "discover",
    "find_extensions",
]

Named = TypeVar("Named", Skill, Template)


class TypedCommand(NamedTuple):
    """`/name arguments`, with the skill or template that it names."""

    name: str
    arguments: str
    resource: Skill | Template


class Resources:
    """The skills, templates, themes and instructions that a session has loaded."""

    def __init__(self, cwd: Path) -> None:
        self.cwd = cwd
        self.skills: list[Skill] = []
        self.templates: list[Template] = []
        self.theme_files: list[Path] = []
        """Strongest first."""
        self.context_files: list[ContextFile] = []
        """For the system prompt: the user's file first, then the project's, then standing rules."""
        self.rules: list[Rule] = []
        """Those that wait for a matching file."""
        self.system_prompt: str | None = None
        self.append_system_prompt: str | None = None
        self.diagnostics: list[Diagnostic] = []
        self._reader: InstructionReader | None = None
        self._by_folder: dict[Path, list[ContextFile]] = {}

    def expand(self, text: str, session_id: str = "") -> str:
        """The prompt that `/skill:name` or `/template` stands for. Other text comes back as it is.

        Raises OmkError if the file can no longer be read.
        """
        if not (typed := self.typed_command(text)):
            return text
        return typed.resource.expand(typed.arguments, self.variables(typed.resource, session_id))

    def typed_command(self, text: str) -> TypedCommand | None:
        found = re.fullmatch(r"(?s)/(\S+)(.*)", text)
        if found and (resource := self.command(found[1])):
            return TypedCommand(found[1], found[2].strip(), resource)
        return None

    def variables(self, resource: Skill | Template, session_id: str) -> dict[str, str]:
        """What `${CLAUDE_*}` stands for in a skill's or command's file."""
        return {
            "CLAUDE_PROJECT_DIR": str(find_project(self.cwd).checkout),
            "CLAUDE_SESSION_ID": session_id,
            "CLAUDE_SKILL_DIR": str(resource.path.parent),
            **resource.source.variables,
        }

    def command(self, name: str) -> Skill | Template | None:
        """What `/name` stands for. A Claude Code skill needs no `skill:` before its name."""
        if name.startswith("skill:"):
            name = name.removeprefix("skill:")
            exact = (x for x in self.skills if x.name == name)
            return next(exact, None) or _in_plugins(name, self.skills)
        template = next((x for x in self.templates if x.name == name), None)
        if template and not template.source.from_claude:
            return template
        claude = (x for x in self.skills if x.name == name and x.source.from_claude)
        return next(claude, template) or _in_plugins(name, [*self.skills, *self.templates])

    def instructions_for(self, path: Path) -> list[ContextFile]:
        """What holds for a file that a tool touched: sub-folders' instructions, then rules."""
        if self._reader is None:
            return []
        path = paths.absolute(path, self.cwd)
        files = []
        folder = self._reader.root
        for name in (relative_name(path, folder) or "").split("/")[:-1]:
            folder /= name
            if relative_name(self.cwd, folder):
                continue
            if folder.name in ("node_modules", "site-packages"):
                break  # a library's instructions are for those who work on it
            if not self._by_folder.get(folder):
                self._by_folder[folder] = self._reader.in_folder(folder)
            files += self._by_folder[folder]
        return files + [ContextFile(x.path, x.text) for x in self.rules if x.applies_to(path)]

    def read_instructions(self, trusted: bool) -> None:
        self._reader = InstructionReader(self.cwd, trusted, self.diagnostics)
        self.context_files = self._reader.at_start()
        # The trust question has named only what those files reach.
        self._reader.may_leave = False
        always, self.rules = load_rules(self._reader, self.diagnostics)
        self.context_files += always


def _in_plugins(name: str, resources: Sequence[Skill | Template]) -> Skill | Template | None:
    """What `/name` means among plug-ins, whose name may be left out if only one has it."""

    def answers_to(resource: Skill | Template) -> bool:
        names = (resource.name, resource.alias if isinstance(resource, Skill) else None)
        return name in names or resource.source.qualified(name) in names

    found = [x for x in resources if x.source.plugin and answers_to(x)]
    return found[0] if len({x.name for x in found}) == 1 else None


def find_extensions(
    cwd: Path, store: SettingsStore, options: ResourceOptions, packages: PackageIndex | None = None
) -> list[Source]:
    """The extensions to load, in order. What went wrong is among `discover`'s diagnostics."""
    locator = ResourceLocator(cwd, store, options, packages or PackageIndex(cwd, store, options))
    found: dict[str, Source] = {}
    for source in (*locator.find("extensions"), *locator.installed_extensions()):
        found.setdefault(source.entry_point or os.path.realpath(source.path), source)
    return [source for source in found.values() if source.enabled]


def discover(
    cwd: Path, store: SettingsStore, options: ResourceOptions, packages: PackageIndex | None = None
) -> Resources:
    """A broken file becomes a diagnostic. Only a prompt file named by a flag raises OmkError."""
    resources = Resources(cwd)
    packages = packages or PackageIndex(cwd, store, options)
    locator = ResourceLocator(cwd, store, options, packages)
    problems = resources.diagnostics
    locator.find("extensions")  # for its diagnostics
    resources.skills = _load(locator, "skills", lambda x: load_skill(x, problems), problems)
    resources.templates = _load(locator, "prompts", lambda x: load_template(x, problems), problems)
    resources.theme_files = [x.path for x in locator.find("themes") if x.enabled]
    problems[:0] = dict.fromkeys([*packages.problems, *locator.problems])
    if not options.no_context_files:
        resources.read_instructions(store.trusted_folders == store.paths.folders)

    folders = [layer.path.parent for layer in reversed(store.layers)]
    if options.system_prompt is None:
        resources.system_prompt = _first_file(folders, "SYSTEM.md", problems)
    else:
        resources.system_prompt = _text_or_file(options.system_prompt, cwd)
    appended = "\n\n".join(_text_or_file(x, cwd) for x in options.append_system_prompt)
    resources.append_system_prompt = appended or _first_file(folders, "APPEND_SYSTEM.md", problems)
    return resources


def _load(
    locator: ResourceLocator,
    kind: ResourceKind,
    load: Callable[[Source], Named],
    problems: list[Diagnostic],
) -> list[Named]:
    winners: dict[str, Named] = {}
    for source in (x for x in locator.find(kind) if x.enabled):
        try:
            resource = load(source)
            winner = winners.setdefault(resource.name, resource)
            if winner is not resource and read_text(winner.path) != read_text(source.path):
                message = (
                    f'"{winner.name}" in {paths.short_path(winner.path)} hides the one in '
                    f"{paths.short_path(source.path)}. Rename one to use both."
                )
                problems.append(Diagnostic("collision", message, source.path, kind, winner.name))
        except OmkError as error:
            problems.append(Diagnostic("warning", str(error), source.path, kind))
    return list(winners.values())


def _first_file(folders: list[Path], name: str, problems: list[Diagnostic]) -> str | None:
    for path in (folder / name for folder in folders):
        try:
            if text := (read_text(path) or "").strip():
                return text.replace("\r\n", "\n")
        except OmkError as error:
            problems.append(Diagnostic("warning", str(error), path))
    return None


def _text_or_file(value: str, cwd: Path) -> str:
    if "\n" in value or "\0" in value or not value.strip():
        return value
    path = paths.absolute(value, cwd)
    if os.path.exists(path) and not path.is_dir():  # noqa: PTH110
        return (read_text(path) or "").replace("\r\n", "\n").strip()
    if re.fullmatch(r"\S+\.(?:md|txt)", value):
        raise UsageError(f"The prompt file {value} does not exist. Correct the path, or give text.")
    return value
