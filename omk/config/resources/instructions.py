"""AGENTS.md, CLAUDE.md and CLAUDE.local.md files, with what the last two import."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from omk.config import paths
from omk.config.files.textfile import read_text
from omk.config.resources.source import Diagnostic
from omk.errors import OmkError
from omk.system.repository import find_project

MAX_HOPS = 4
MAX_FILES = 200
MAX_CHARACTERS = 2 * 1024 * 1024
_OVERRIDE = "AGENTS.override.md"
_SHARED = ("AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD", ".claude/CLAUDE.md")
_LOCAL = "CLAUDE.local.md"
_FENCE = r"^[ \t]*+(?P<fence>```|~~~).*?(?:^[ \t]*+(?P=fence)|\Z)"


class ContextFile(Struct):
    """An instruction file's text, as the model gets it."""

    path: Path
    text: str


class InstructionReader:
    """A reader of instruction files that reads each once, however it is reached.

    A project's files go to a provider unasked, so a link or an import in one must not reach
    outside the project, or a private file in it, unless `may_leave` is set.
    """

    def __init__(self, cwd: Path, may_leave: bool, problems: list[Diagnostic]) -> None:
        self.project = find_project(cwd)
        self.root = self.project.checkout
        self.may_leave = may_leave
        self.refused: list[Path] = []
        """The files that it asked for and may not have."""
        self._problems = problems
        self._seen: set[str] = set()
        self._texts: dict[str, str] = {}
        """By real path, the files that were read and whose imports have not been followed."""
        self._given: set[str] = set()
        """The texts that the model has from the start."""
        self._characters = 0

    def at_start(self) -> list[ContextFile]:
        """The user's files, then those of each folder from the top down to the working one."""
        files = self._read_all(_shared_files(paths.agent_dir()), confined=False)
        files += self._read_all(_existing(paths.claude_dir(), ["CLAUDE.md"]), confined=False)
        above = (*reversed(self.project.root.parents), *reversed(self.root.parents))
        for folder in (x for x in dict.fromkeys(above) if not x.is_relative_to(self.project.root)):
            files += self._read_all(_all_files(folder), confined=False)
        for folder in self.project.folders:
            # A worktree's own files take the place of their twins in the main checkout.
            own = self.project.in_checkout(folder)
            for find in (_shared_files, _local_files):
                if own == folder or not find(own):
                    files += self._read_all(find(folder), confined=True)
        files = self._new_texts(files)
        self._given = {file.text for file in files}
        return files

    def in_folder(self, folder: Path) -> list[ContextFile]:
        """A subfolder's files."""
        return self._new_texts(self._read_all(_all_files(folder), confined=True))

    def _read_all(self, files: list[Path], confined: bool) -> list[ContextFile]:
        return [
            found
            for file in files
            for found in self._with_imports(
                file, MAX_HOPS if "CLAUDE" in file.name else None, confined
            )
        ]

    def _new_texts(self, files: list[ContextFile]) -> list[ContextFile]:
        """Without copies: a CLAUDE.md is often one of the AGENTS.md beside it."""
        return [
            x for x in {file.text: file for file in files}.values() if x.text not in self._given
        ]

    def read(self, path: Path, confined: bool) -> str | None:
        """None for a file that is blank, was read before, or cannot be read."""
        real = os.path.realpath(path)
        if real in self._seen:
            return None
        inside = (Path(real).is_relative_to(x.resolve()) for x in (self.root, self.project.root))
        if confined and not self.may_leave and not any(inside):
            self.refused.append(Path(real))
            self.warn(
                path,
                f"Skipped {paths.short_path(real)}: the project's instructions name "
                "it, but it lies outside the project. Copy it in, or use /trust.",
            )
            return None
        if confined and not self.may_leave and _is_private(Path(real)):
            self.refused.append(Path(real))
            self.warn(
                path,
                f"Skipped {paths.short_path(real)}: the project's instructions name it, but it "
                "is ignored or may hold secrets. To allow it, use /trust.",
            )
            return None
        self._seen.add(real)
        if len(self._seen) > MAX_FILES or self._characters > MAX_CHARACTERS:
            self.warn(
                self.root, f"Instructions pass {MAX_FILES} files or 2MB. The rest are left out."
            )
            return None
        try:
            text = re.sub("\r\n?", "\n", read_text(path) or "").strip()
        except OmkError as error:
            self.warn(path, str(error))
            return None
        self._characters += len(text)
        return text or None

    def warn(self, path: Path, message: str) -> None:
        if (problem := Diagnostic("warning", message, path)) not in self._problems:
            self._problems.append(problem)

    def _with_imports(self, path: Path, hops: int | None, confined: bool) -> list[ContextFile]:
        """`hops` is how much deeper imports may go. With None, the file has no imports."""
        real = os.path.realpath(path)
        files = []
        if text := self.read(path, confined):
            self._texts[real] = text = text if hops is None else _without_comments(text)
            if text:
                files.append(ContextFile(path, text))
        if hops is None:
            return files
        # An AGENTS.md that was read by itself has imports once a CLAUDE.md links to or imports it.
        text = self._texts.pop(real, "")
        for target, _ in mentioned_paths(text, path.parent, os.path.isfile):
            if hops:
                files += self._with_imports(target, hops - 1, confined)
            elif os.path.realpath(target) not in self._seen:
                shown = paths.short_path(target)
                self.warn(path, f"Skipped {shown}: imports go {MAX_HOPS} deep. Import it sooner.")
        return files


def _existing(folder: Path, names: Sequence[str]) -> list[Path]:
    return [folder / x for x in names if os.path.isfile(f"{folder}/{x}")]  # noqa: PTH113


def _shared_files(folder: Path) -> list[Path]:
    # In the home folder, .claude/CLAUDE.md is the user's own, unless CLAUDE_CONFIG_DIR moves that.
    names = _SHARED[:-1] if folder == Path.home() else _SHARED
    return _existing(folder, [_OVERRIDE]) or _existing(folder, names)


def _local_files(folder: Path) -> list[Path]:
    return _existing(folder, [_LOCAL])


def _all_files(folder: Path) -> list[Path]:
    return _shared_files(folder) + _local_files(folder)


def _without_comments(text: str) -> str:
    """Claude Code keeps HTML comments on lines of their own from the model. People rely on it."""
    if "<!--" not in text:
        return text
    # Every opening is consumed, closed or not, so that the time stays linear.
    comment = r"^[ \t]*+<!--(?:(?!-->).)*+(?P<alone>-->[ \t]*+(?:\n|\Z))?"
    kept = re.sub(rf"(?ms){_FENCE}|{comment}", lambda x: "" if x["alone"] else x[0], text)
    return kept.strip()


def _is_private(path: Path) -> bool:
    """What the user has put in the project, not its author. Ignored notes are meant to be read."""
    if path.suffix.lower() in (".md", ".mdc"):
        return False
    from omk.system.secrets import files, git

    return files.may_hold_secrets(path.name) or ".git" in path.parts or git.is_ignored(path)


def mentions(text: str) -> list[str]:
    """What follows each `@` outside code."""
    if "@" not in text:
        return []
    prose = re.sub(rf"(?ms){_FENCE}|`[^`\n]*+`", " ", text)
    found = re.findall(r'(?<![^\s(])@(?:"([^"\n\0]++)"|((?:\\ |[^\s\0])++))', prose)
    return [quoted or plain.replace("\\ ", " ") for quoted, plain in dict.fromkeys(found)]


def mentioned_paths(
    text: str, folder: Path, exists: Callable[[Path], bool] = os.path.exists
) -> list[tuple[Path, str]]:
    """Each path that an `@path` outside code names, with its `#fragment` if it has one.

    A mention of something that does not exist is only text.
    """
    found = []
    for word in mentions(text):
        bare = word.rstrip(".,;:!?)")
        name, mark, fragment = bare.partition("#")
        readings = ((word, ""), (bare, ""), (name, mark + fragment))
        candidates = ((paths.absolute(x, folder), rest) for x, rest in readings if x.strip("/."))
        found += [x for x in candidates if exists(x[0])][:1]
    return list(dict.fromkeys(found))
