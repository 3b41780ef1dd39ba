"""Installs the dependencies that one snapshot declares and another does not.

What an agent installs stays in its copy. Its work is therefore checked, and then applied, with what
the manifests say, which also shows that they say enough. Cargo and Go fetch by themselves.
"""

import contextlib
import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Awaitable, Callable, Collection, Iterable
from functools import partial
from pathlib import Path

from omk.api import Context, OmkError, ShellResult, find_program, one_line
from omk.api.calls import as_command
from omk.api.services.snapshots import Snapshots

_MANIFEST = re.compile(r"(.*/)?(pyproject\.toml|package\.json|[^/]*requirements[\w./-]*\.txt)")
_NODE_KEYS = ("dependencies", "devDependencies", "optionalDependencies")
_NODE_INSTALLS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "package-lock.json": "npm install --no-save --no-audit --no-fund",
}
"""By lock file. None of them changes a file that a verdict is about."""


async def install_commands(
    snapshots: Snapshots, old: str, new: str, dependencies: Callable[[], Awaitable[Iterable[Path]]]
) -> list[str]:
    """Shell code for the top of the project. `dependencies` gives its dependency folders."""
    changes = await snapshots.changes(old, new)
    paths = [x.path for x in changes if x.kind != "deleted" and _MANIFEST.fullmatch(x.path)]
    if not paths:
        return []
    before, after = await snapshots.read(old, paths), await snapshots.read(new, paths)
    root, files = await snapshots.root(), set(await snapshots.files(new))
    environments = [x for x in await dependencies() if (x / "pyvenv.cfg").is_file()]
    commands = []
    for path, content in after.items():
        added = _declared(path, content) - _declared(path, before.get(path, b""))
        if not added or not {"node_modules", "fixtures"}.isdisjoint(path.split("/")):
            continue
        if path.endswith("package.json"):
            commands.append(_node_install(path, files))
        elif environment := _environment_for(root / path, environments, root):
            what = sorted(added) if path.endswith(".toml") else ["-r", path]
            commands.append(shlex.join([*_pip(environment, root), *what]))
    return list(dict.fromkeys(commands))


async def install(
    commands: Iterable[str], run: Callable[[str], Awaitable[ShellResult]], ctx: Context
) -> None:
    """Rules and hooks judge each command. A failure is a warning, since the checks decide."""
    for command in commands:
        try:
            result = await as_command(ctx, command, partial(run, command))
            problem = None
            if result.exit_code or result.timed_out:
                problem = result.output.strip()[-300:] or "It did not finish."
        except OmkError as error:
            problem = str(error)
        if problem:
            text = f"New dependencies were not installed by `{command}`: {one_line(problem)}"
            ctx.ui.notify(text, "warning")


def _declared(path: str, content: bytes) -> set[str]:
    text = content.decode("utf-8-sig", "replace")
    with contextlib.suppress(ValueError, AttributeError, TypeError, RecursionError):
        if path.endswith(".toml"):
            return _in_pyproject(text)
        if path.endswith(".json"):
            manifest = json.loads(text)
            return {f"{x}@{y}" for key in _NODE_KEYS for x, y in manifest.get(key, {}).items()}
        return {
            line.partition(" #")[0].strip() for line in text.splitlines() if line[:1] != "#"
        } - {""}
    return set()


def _in_pyproject(text: str) -> set[str]:
    data = tomllib.loads(text)
    project, uv = data.get("project", {}), data.get("tool", {}).get("uv", {})
    lists = [project.get("dependencies", []), uv.get("dev-dependencies", [])]
    lists += project.get("optional-dependencies", {}).values()
    lists += data.get("dependency-groups", {}).values()
    # An index may have a stranger's package under the name of one that comes from elsewhere.
    elsewhere = set(map(_name, [project.get("name", ""), *uv.get("sources", {})]))
    wanted = (x for each in lists for x in each if isinstance(x, str) and x[:1].isalnum())
    return {x for x in wanted if _name(x) not in elsewhere}


def _name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def _node_install(manifest: str, files: Collection[str]) -> str:
    """It runs beside the nearest lock file, which for a workspace is at its top."""
    folders = [x.as_posix() for x in Path(manifest).parents]
    found = (
        (folder, command)
        for folder in folders
        for lock, command in _NODE_INSTALLS.items()
        if posixpath.normpath(f"{folder}/{lock}") in files
    )
    folder, command = next(found, (folders[0], _NODE_INSTALLS["package-lock.json"]))
    return command if folder == "." else f"cd {shlex.quote(f'./{folder}')} && {command}"


def _environment_for(manifest: Path, environments: list[Path], root: Path) -> Path | None:
    """The nearest above it, or the active one. Any other is the same for a copy and the user."""
    above = (x for folder in manifest.parents for x in environments if x.parent == folder)
    return next(above, next((x for x in environments if not x.is_relative_to(root)), None))


def _pip(environment: Path, root: Path) -> list[str]:
    folder = environment.relative_to(root) if environment.is_relative_to(root) else environment
    python = str(folder / "bin/python")
    if not (environment / "bin/pip").exists() and find_program("uv"):
        return ["uv", "pip", "install", "--python", python]
    return [python, "-m", "pip", "install"]
