"""What common programs delete and overwrite. A program that is not here is taken to do neither."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from omk.api.shell import Arguments, read_arguments
from omk.api.trace import Run

from .arguments import ArgumentPaths
from .change import CertainLoss, Change, Effect, MovedIn
from .git import git_effects
from .places import located

_OUTPUT_OPTIONS = {"sort": "output", "curl": "output", "wget": "output-document"}
_WIPING = re.compile(r"mkfs(\..+)?|wipefs|blkdiscard")
_CONFIGURING = re.compile(
    r"omk (install|remove|uninstall|mcp (add|remove))\b"
    r"|claude (config (set|add|remove|rm)|mcp (add|remove)|plugin (un)?install)\b"
)
# A call with a literal path, in the code given to `python -c` or `node -e`.
_REMOVING_CALL = re.compile(
    r"\b(?:rmtree|os\.remove|os\.unlink|rmSync|unlinkSync|rm_rf)\("
    r"""\s*(?:os\.path\.expanduser\()?["']([^"']+)["']\s*[,)]"""
)


def effects_of(run: Run, names: ArgumentPaths, *, trusted: bool) -> Iterator[Effect]:
    program = run.program
    given = read_arguments(program, run.args)
    if given.has("help", "version"):
        return
    if written := _written(run, given):
        yield from _write(names, written, append=program == ">>" or given.has("append"))
    match program:
        case "sed" | "gsed" | "perl":
            yield from _edit_in_place(read_arguments(program.lstrip("g"), run.args), names)
        case "rm" | "unlink" | "shred" | "rimraf":
            deep = program == "rimraf" or given.has("recursive")
            yield from names.change("delete", given.operands, deep=deep)
        case "cp" | "mv" | "ln" | "install" | "rsync":
            yield from _copy(program, given, names)
        case "tar":
            yield from _archive(run.args, names)
        case "touch" | "mkdir":
            yield Change("create", made := names.paths(given.operands))
            if program == "mkdir":
                names.new_folders.update(located(made))
        case "git":
            yield from git_effects(run, trusted=trusted)
        case _ if re.fullmatch(r"python[\d.]*|node|ruby", program):
            paths = [_home(x) for code in run.args for x in _REMOVING_CALL.findall(code)]
            yield from names.change("delete", paths)
        case _ if harm := _harm(program, given):
            yield CertainLoss(harm)


def _written(run: Run, given: Arguments) -> list[str]:
    """The files that it opens to write."""
    if run.program in (">", ">>"):
        return run.args
    if run.program in ("tee", "truncate") or _WIPING.fullmatch(run.program):
        return given.operands
    if run.program == "dd":
        return [_home(x[3:]) for x in run.args if x.startswith("of=")]
    option = _OUTPUT_OPTIONS.get(run.program, "")
    return [given.options[option]] if option and given.has(option) else []


def _write(names: ArgumentPaths, words: list[str], *, append: bool = False) -> Iterator[Effect]:
    """Writing goes through a link, to its target."""
    words = [x for x in words if x != "-" and not re.match(r"/dev/(std|fd/|tty)|/proc/self/", x)]
    for effect in names.change("append" if append else "overwrite", words, deep=False):
        if isinstance(effect, Change):
            real = [Path(os.path.realpath(x)) for x in effect.paths]
            yield Change(effect.how, real, effect.somewhere)


def _edit_in_place(given: Arguments, names: ArgumentPaths) -> Iterator[Effect]:
    if given.has("in-place"):
        has_script = given.has("expression", "file", "code")
        yield from names.change("overwrite", given.operands[0 if has_script else 1 :], deep=False)


def _copy(program: str, given: Arguments, names: ArgumentPaths) -> Iterator[Effect]:
    words = list(given.operands)
    if given.has("dry-run", "directory") or not words:
        return
    if program == "ln" and len(words) == 1:
        words.append(".")
    last = given.options.get("target-directory") or words.pop()
    if moves := program == "mv" or given.has("remove-source-files"):
        yield from names.change("move", words)
    spares = given.has("no-clobber", "backup", "interactive", "ignore-existing")
    spares = spares or (program == "ln" and not given.has("force"))
    mirrors = any(x.startswith("del") for x in given.options) and program == "rsync"
    for target in names.paths([last]):
        into = names.is_folder(target) and not given.has("no-target-directory")
        into = into and not (program == "ln" and given.has("no-dereference"))
        for word in words:
            contents = word.endswith("/.") or (program == "rsync" and word.endswith("/"))
            sources = names.paths([word.rstrip("/")]) or [Path(word)]
            for source in sources:
                place = target / source.name if into and not contents else target
                if program == "cp":
                    place = Path(os.path.realpath(place))
                if spares or not os.path.lexists(place):
                    yield Change("create", [place])
                elif mirrors:
                    yield Change("delete", [*_missing_from(source, place)])
                if not spares:
                    yield Change("overwrite", [*_replaced(source, place)])
                if moves:
                    yield MovedIn(place, source)


def _replaced(source: Path, place: Path) -> Iterator[Path]:
    """The files at `place` that a copy of `source` lands on."""
    if not place.is_dir() or place.is_symlink():
        yield place
    elif source.is_dir():
        for entry in source.iterdir():
            if os.path.lexists(place / entry.name):
                yield from _replaced(entry, place / entry.name)


def _missing_from(source: Path, place: Path) -> Iterator[Path]:
    if place.is_dir() and not place.is_symlink():
        for entry in place.iterdir():
            if os.path.lexists(source / entry.name):
                yield from _missing_from(source / entry.name, entry)
            else:
                yield entry


def _archive(args: list[str], names: ArgumentPaths) -> Iterator[Effect]:
    dashed = [f"-{x}" if n == 0 and not x.startswith("-") else x for n, x in enumerate(args)]
    given = read_arguments("tar", dashed)
    if given.has("create"):
        yield from _write(names, [given.options.get("file", "")])
        if given.has("remove-files"):
            yield from names.change("move", given.operands)


def _harm(program: str, given: Arguments) -> str | None:
    line = " ".join([program, *given.operands])
    method = given.options.get("method", "").upper()
    if line.startswith("gh repo delete"):
        return "delete a remote repository"
    if line.startswith("gh pr close") and given.has("delete-branch"):
        return "delete a remote branch"
    if line.startswith("gh repo sync") and given.has("force"):
        return "rewrite a remote branch"
    if line.startswith("gh api") and "/git/refs/" in line and method in ("DELETE", "PATCH"):
        return "rewrite or delete a remote branch"
    if program == "crontab" and given.has("r"):
        return "delete your crontab"
    if _CONFIGURING.match(line):
        return f"change {'omk' if program == 'omk' else 'Claude Code'}'s own settings"
    return None


def _home(text: str) -> str:
    return os.path.expanduser(text)  # noqa: PTH111
