"""The roles: Markdown files, bundled or the user's, as the settings change them."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from omk.api import (
    Context,
    MarkdownFile,
    OmkError,
    PackagePart,
    Scope,
    SettingsSection,
    closest,
    did_you_mean,
    listed,
    one_line,
    short_path,
)
from omk.api.claude_code import route_for
from omk.api.services.agents import Role

from .role_folders import role_folders
from .settings import RoleOverride

MAX_FILES = 500
_MAX_TOOLS_NAMED = 12
_MAX_DESCRIPTION_LENGTH = 200
_BUNDLED = Path(__file__).with_name("roles")
EFFORTS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
_NOT_APPLIED = ("memory", "initialPrompt")


class RoleCatalogue:
    """Every role that a session can use, and what is wrong with the files that define them."""

    def __init__(self, ctx: Context, overrides: Mapping[str, RoleOverride]) -> None:
        self.all: dict[str, Role] = {}
        self.problems: list[str] = []
        self._route_for = partial(route_for, ctx=ctx)
        self._add_folder(_BUNDLED, "user")
        for part in ctx.package_parts("agents"):
            with suppress(OmkError):  # `omk install` and `omk doctor` name it
                if role := read_package_role(part, self._route_for):
                    self.all[role.name] = role
        for folder, scope in role_folders(ctx).items():
            self._add_folder(folder, scope)
        for name, override in overrides.items():
            self._apply(name.lower(), override)

    def get(self, name: str) -> Role:
        if role := self.all.get(name.strip().lower()):
            return role
        # Plug-ins refer to their roles with and without the plug-in's name, and some with `::`.
        ending = ":" + name.strip().lower().replace("::", ":")
        fitting = [x for x in self.all if f":{x}".endswith(ending)]
        if len(fitting) == 1:
            return self.all[fitting[0]]
        if fitting:
            raise OmkError(f'"{name[:100]}" may be {" or ".join(fitting)}. Name it in full.')
        advice = did_you_mean(closest(name, self.all), f"There are: {', '.join(self.all)}.")
        raise OmkError(f'There is no role "{name[:100]}". {advice}')

    def _add_folder(self, folder: Path, scope: Scope) -> None:
        files = sorted(folder.rglob("*.[mM][dD]"))
        if len(files) > MAX_FILES:
            self.problems.append(f"{short_path(folder)} has over {MAX_FILES} roles.")
            return
        for file in files:
            try:
                if role := _read(file, scope, self._route_for):
                    self.all[role.name] = role
            except OmkError as error:
                self.problems.append(str(error))

    def _apply(self, name: str, override: RoleOverride) -> None:
        if not (role := self.all.get(name)):
            self.problems.append(f'The setting "agents.roles" names no role "{name}".')
        elif override.disable:
            del self.all[name]
        else:
            parts = (override.prompt or role.prompt, override.append_prompt)
            prompt = "\n\n".join(filter(None, parts))
            self.all[name] = replace(role, route=override.route or role.route, prompt=prompt)


def read_package_role(part: PackagePart, to_route: Callable[[str], str | None]) -> Role | None:
    """`to_route` gives the route for the model that the file names."""
    role = _read(part.path, "project" if part.scope == "project" else "user", to_route)
    if role is None:
        return None
    root = Path(part.variables["CLAUDE_PLUGIN_ROOT"])
    folders: tuple[str, ...] = ()
    if part.plugin and part.path.parts[: len(root.parts) + 1] == (*root.parts, "agents"):
        folders = part.path.parts[len(root.parts) + 1 : -1]
    role = replace(
        role,
        name=part.qualified(":".join([*folders, role.name])).lower(),
        prompt=part.expand(role.prompt),
        skills=[part.qualified(x) if (root / "skills" / x).is_dir() else x for x in role.skills],
    )
    if part.plugin and (role.hooks or role.servers):
        where = short_path(part.path)
        refusal = f"{where}: as in Claude Code, a plug-in's role gets no hooks or servers."
        caveat = " ".join(filter(None, [role.caveat, refusal]))
        return replace(role, hooks=None, servers=None, caveat=caveat)
    for section in filter(None, (role.hooks, role.servers)):
        section.variables = part.variables
    return role


def lacking_tools(role: Role, names: list[str]) -> str:
    where = short_path(role.path or role.name)
    return f"{where}: omk has no tool called {listed(names, _MAX_TOOLS_NAMED)}."


def listing_line(role: Role) -> str:
    """What the model is told of a role."""
    return f"{role.name}: {role.description[:_MAX_DESCRIPTION_LENGTH]}"


def _servers(file: MarkdownFile) -> tuple[list[str], dict[str, object]]:
    """`mcpServers` names some of the session's servers, and defines others."""
    given = file.nested("mcpservers") or []
    if isinstance(given, str):
        return file.items("mcpservers"), {}
    entries = given if isinstance(given, list) else [given]
    defined = {name: x for entry in entries if isinstance(entry, dict) for name, x in entry.items()}
    return [str(entry) for entry in entries if not isinstance(entry, dict)], defined


def _tools(file: MarkdownFile) -> list[str]:
    """`Agent(a, b)` narrows only Claude Code's main agent. In a sub-agent it is just `Agent`."""
    names = re.sub(r"\b(Agent|Task)\([^()]*\)", r"\1", ",".join(file.items("tools")))
    return [name for name in names.split(",") if name]


def _read(path: Path, scope: Scope, to_route: Callable[[str], str | None]) -> Role | None:
    """None for a file that is about the roles, such as a README."""
    file = MarkdownFile.read(path)
    if not (file.text("name") or file.text("description")):
        return None

    def one_of(key: str, pattern: str, wanted: str) -> str:
        if (value := file.text(key.lower()).lower()) and not re.fullmatch(pattern, value):
            raise OmkError(f'{short_path(path)}: "{key}" must be {wanted}.')
        return value

    name = one_of("name", r"\w[\w -]{0,63}", "up to 64 letters, digits and hyphens")
    model = file.text("route") or file.text("model")
    mode = file.text("permissionmode").lower()
    max_turns = one_of("maxTurns", r"[1-9]\d{0,5}", "a number above 0")
    tools = _tools(file)
    hooks = file.nested("hooks")
    shared_servers, own_servers = _servers(file)
    ignored = [key for key in _NOT_APPLIED if file.text(key.lower())]
    if mode not in ("", "plan", "default"):
        ignored.append("permissionMode")
    caveat = f"{short_path(path)}: omk does not apply {', '.join(ignored)}." if ignored else None
    return Role(
        name=(name or path.stem.lower()).replace(" ", "-"),
        description=one_line(file.text("description") or file.summary()),
        prompt=file.body.strip(),
        route=to_route(model) or "",
        effort=one_of("effort", "|".join(EFFORTS), f"one of {', '.join(EFFORTS)}"),
        read_only=mode == "plan" or file.flag("readonly", False) or file.flag("read-only", False),
        tools=[*tools, *(f"mcp__{name}" for name in shared_servers)] if tools else None,
        denied=file.items("disallowedtools") or file.items("disallowed-tools"),
        toolsets=file.items("toolsets"),
        skills=file.items("skills"),
        hooks=SettingsSection(path, scope, hooks) if hooks else None,
        servers=SettingsSection(path, scope, own_servers) if own_servers else None,
        max_turns=int(max_turns) if max_turns else None,
        background=file.flag("background", False),
        isolated=bool(one_of("isolation", "worktree", "worktree")),
        path=path,
        caveat=caveat,
    )
