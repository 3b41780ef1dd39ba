"""Rule files of omk, Claude Code, Cursor and Copilot. One with globs waits for a matching file."""

import os
from pathlib import Path

from msgspec import Struct

from omk.config import paths
from omk.config.files.frontmatter import MarkdownFile
from omk.config.resources.instructions import ContextFile, InstructionReader
from omk.config.resources.scan import walk_files
from omk.config.resources.source import Diagnostic
from omk.config.resources.templates import wording
from omk.errors import OmkError
from omk.system.globs import expand_braces, matches
from omk.system.paths import relative_name
from omk.system.text import one_line

_FOLDERS = {
    ".omk/rules": (".md", ".mdc"),
    ".claude/rules": (".md",),
    ".cursor/rules": (".mdc",),
    ".github/instructions": (".instructions.md",),
}
_SINGLE_FILES = (".github/copilot-instructions.md", ".cursorrules")


class Rule(Struct):
    """Instructions that the model gets once it touches a matching file."""

    path: Path
    text: str
    globs: list[str]
    base: Path
    """Where the globs start."""
    by_name: bool
    """Whether `*.py` fits in every folder. In Claude Code it fits only at the top."""

    def applies_to(self, file: Path) -> bool:
        if (relative := relative_name(file, self.base)) is None:
            return False

        def hit(glob: str) -> bool:
            # A glob that fits a folder fits all that is in it.
            whole = glob.strip("/") + ("/**" if "*" not in glob.rpartition("/")[2] else "")
            return matches(whole, relative) or (self.by_name and matches(glob, file.name))

        wanted = [x for x in self.globs if x[0] != "!"]
        unwanted = [x[1:] for x in self.globs if x[0] == "!"]
        return (not wanted or any(map(hit, wanted))) and not any(map(hit, unwanted))


def load_rules(
    reader: InstructionReader, problems: list[Diagnostic]
) -> tuple[list[ContextFile], list[Rule]]:
    """The rules that always hold, and those that wait for a file."""
    places = [
        (file, reader.root, False)
        for folder in (paths.claude_dir() / "rules", paths.agent_dir() / "rules")
        for file in walk_files(folder, (".md",), problems)
    ]
    project = reader.project
    own: dict[Path, tuple[Path, Path, bool]] = {}
    for base in project.folders:
        files = [base / x for x in _SINGLE_FILES if os.path.isfile(f"{base}/{x}")]  # noqa: PTH113
        for name, suffixes in _FOLDERS.items():
            files += walk_files(base / name, suffixes, problems)
        # A worktree's own file takes the place of its twin in the main checkout.
        own |= {project.in_main(x): (x, project.in_checkout(base), True) for x in files}
    places += own.values()
    always, waiting = [], []
    for path, base, confined in places:
        try:
            text = reader.read(path, confined)
            rule = _rule(MarkdownFile(text, path), base) if text else None
        except (OmkError, ValueError) as error:
            named = isinstance(error, OmkError)
            reader.warn(
                path, str(error) if named else f"{paths.short_path(path)}: {error}. Split it."
            )
            continue
        if rule and rule.globs:
            waiting.append(rule)
        elif rule:
            always.append(ContextFile(path, rule.text))
    return always, waiting


def _is_claudes(path: Path) -> bool:
    return "/.claude/" in str(path) or path.is_relative_to(paths.claude_dir())


def _rule(file: MarkdownFile, base: Path) -> Rule | None:
    path, text = file.path, file.body.strip()
    globs = [*file.items("paths"), *file.items("globs"), *file.items("applyto")]
    for glob in globs:
        expand_braces(glob)  # refuses too many alternatives now, not at some later tool call
    if file.flag("alwaysapply", False) or {"**", "**/*"} & set(globs if len(globs) == 1 else ()):
        globs = []
    elif not globs and path.name.endswith((".mdc", ".instructions.md")):
        # Cursor and Copilot leave these to the model's judgement, or to the user's mention.
        description = one_line(file.text("description"))
        text = description and wording("optional_rule").format(description=description)
    return Rule(path, text, globs, base, not _is_claudes(path)) if text else None
