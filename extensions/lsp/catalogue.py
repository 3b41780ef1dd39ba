"""Which servers omk knows, which of them are installed, and which a project may start."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from omk.api import (
    Context,
    OmkError,
    PackagePart,
    ToolError,
    agent_dir,
    find_project,
    read_json,
    repository_root,
)

from .packages import specs_of
from .spec import ServerSpec

_PROJECT_PROGRAMS = ("node_modules/.bin", ".venv/bin", "venv/bin")


class LspSettings(Struct, rename="camel", forbid_unknown_fields=True):
    """The `lsp` setting."""

    servers: dict[str, dict[str, Any]] = {}
    timeout: Annotated[float, Meta(gt=0, le=600)] = 30
    edit_timeout: Annotated[float, Meta(ge=0, le=60)] = 5


class ServerKey(Struct, frozen=True):
    """The identity of a running server: its name, its workspace and its program."""

    name: str
    root: Path
    program: str


class ServerUnavailable(ToolError):
    """The error for a language whose server cannot be started."""


class Catalogue:
    """The known language servers, and the choice of one for a file."""

    def __init__(self, options: LspSettings, parts: Sequence[PackagePart] = ()) -> None:
        known = read_json(Path(__file__).with_name("servers.json"))
        self.specs: dict[str, ServerSpec] = {}
        packaged = _packaged(parts, known)
        known |= packaged
        # The first server for a suffix wins: the user's own, then a package's, then omk's.
        for name in {**options.servers, **packaged, **known}:
            fields = known.get(name, {}) | options.servers.get(name, {})
            try:
                spec = msgspec.convert(fields, ServerSpec)
            except (msgspec.ValidationError, UnicodeError) as error:
                raise OmkError(f"The setting lsp.servers.{name} is wrong: {error}.") from None
            if spec.enabled:
                self.specs[name] = spec
        self.suffixes = {suffix for spec in self.specs.values() for suffix in spec.languages}

    def choose(self, file: Path, ctx: Context) -> ServerKey:
        """The first server for this file that is installed and may run."""
        names = [name for name, spec in self.specs.items() if file.suffix in spec.languages]
        kind = f"{file.suffix} files" if file.suffix else file.name
        if not names:
            raise ServerUnavailable(
                f"No language server is known for {kind}. The setting lsp.servers adds one."
            )
        problems = []
        for name in names:
            try:
                return self.launch(name, _root(file, self.specs[name], ctx), ctx)
            except ServerUnavailable as problem:
                problems.append(f"{name} {problem}")
        raise ServerUnavailable(f"No language server can check {kind}: {'; '.join(problems)}.")

    def launch(self, name: str, root: Path, ctx: Context) -> ServerKey:
        spec = self.specs[name]
        if not (programs := list(_programs(spec.command[0], root, ctx.cwd))):
            raise ServerUnavailable(
                f"is not installed ({spec.install or f'no {spec.command[0]} found'})"
            )
        if not ctx.trusted:
            outside = (x for x in programs if not _belongs_to_project(Path(x), ctx.cwd))
            if spec.needs_trust or not (programs := list(outside)):
                raise ServerUnavailable(
                    "could run the project's code, so it waits for the user's /trust"
                )
        return ServerKey(name, root, programs[0])


def _packaged(parts: Sequence[PackagePart], known: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The servers of packages. One that omk knows too gets omk's marks of a project's root."""
    by_program = {fields["command"][0]: fields for fields in known.values()}
    found: dict[str, dict[str, Any]] = {}
    for part in reversed(parts):
        for name, spec in specs_of(part).items():
            twin = by_program.get(spec.command[0], {})
            hints = {key: twin[key] for key in ("roots", "install", "editCommands") if key in twin}
            found.setdefault(name, msgspec.to_builtins(spec) | hints)
    return found


def project_top(ctx: Context) -> Path:
    """The checkout, unless only a subfolder of it is trusted."""
    top = find_project(ctx.cwd).checkout
    is_open = top in ctx.config_folders or not ctx.trusted
    return top if is_open and ctx.cwd.is_relative_to(top) else ctx.cwd


def _root(file: Path, spec: ServerSpec, ctx: Context) -> Path:
    """The outermost project that holds the file, so that a rename sees all of a workspace."""
    top = project_top(ctx)
    folders = [x for x in reversed(file.parents) if x.is_relative_to(top)]
    marked = (x for x in folders if any(os.path.lexists(x / name) for name in spec.roots))
    return next(marked, ctx.cwd)


def _programs(command: str, root: Path, cwd: Path) -> Iterator[str]:
    own = [folder / name for folder in (root, cwd) for name in _PROJECT_PROGRAMS]
    shared = [agent_dir() / "bin", *map(Path, os.get_exec_path())]
    folders = [cwd] if "/" in command else own + shared
    for folder in folders:
        if found := shutil.which(cwd / folder / os.path.expanduser(command)):  # noqa: PTH111
            yield str(found)


def _belongs_to_project(program: Path, cwd: Path) -> bool:
    """Whether a program lies inside the project, even if PATH has it, as in an activated venv.

    The home folder does not count as a project.
    """
    projects = [find_project(x) for x in (cwd, *cwd.parents) if x == cwd or repository_root(x) == x]
    tops = (top for project in projects for top in (project.root, project.checkout))
    folders = [x for x in tops if not Path.home().is_relative_to(x)]
    folders += [cwd / name for name in _PROJECT_PROGRAMS]
    forms = (program, program.parent.resolve(), program.resolve())
    return any(x.is_relative_to(y) for x in forms for f in folders for y in (f, f.resolve()))
