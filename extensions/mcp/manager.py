"""The session's servers: which there are, when they start, and who waits for them."""

import asyncio
import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from omk.api import (
    Checkup,
    Context,
    Extension,
    Fields,
    Handled,
    Input,
    OmkError,
    SettingsSection,
    SkillUse,
    Tool,
)

from .config import sources
from .config.choices import ProjectChoices
from .config.entries import Scope
from .convert.naming import server_slug
from .panel import panel
from .servers.server import Server
from .tools import prompts
from .tools.registry import ToolRegistry
from .tools.server_tools import tools_of


class McpSettings(Struct, rename="camel", forbid_unknown_fields=True):
    """The `mcp` setting."""

    wait_seconds: Annotated[float, Meta(ge=0, le=3600)] = 20
    window_share: Annotated[float, Meta(ge=0, le=1)] = 0.1
    allow_env: list[str] = []


class ServerManager:
    """The MCP servers of a session, and their place in its tools, commands and panel."""

    def __init__(self, omk: Extension, ctx: Context, trusted: Sequence[Path]) -> None:
        self._omk = omk
        self.ctx = ctx
        self.servers: dict[str, Server] = {}
        self._private: dict[tuple[str, str], Server] = {}
        """Those of roles, by file and name. The session itself is not offered their tools."""
        self.choices = ProjectChoices(ctx.cwd)
        self.problems: list[str] = []
        self._options = McpSettings()
        self._serving = False
        self._warned: set[str] = set()
        self._waited: set[Server] = set()
        self._always_allowed: set[str] = set()
        try:
            self._read_options()
            self.choices.load()
        except OmkError as error:
            self.problems.append(str(error))
        self.registry = ToolRegistry(omk, ctx, self._options.window_share)
        refusals = omk.settings_sections("disabledMcpjsonServers")
        refused = [name for section in refusals for name in sources.names_in(section.value)]
        self.add(sources.configured(ctx.cwd, trusted, refused, omk.package_parts("mcp")))

    def serve_session(self, *, afresh: bool = False) -> None:
        """Serve the session until it ends. `afresh` also starts servers whose lists are known."""
        omk = self._omk
        self._serving = True
        omk.on("input")(self._input)
        omk.on("before_agent_start")(lambda event, ctx: self._wait_if_headless())
        omk.on("model_select")(lambda event, ctx: self._refit())
        omk.background(self._close_with_session)
        self._launch(self.servers.values(), afresh)

    def add(self, found: sources.EntryCollector) -> list[Server]:
        self.problems += found.problems
        added = []
        # A name that needs no change keeps it, whatever else would be written the same way.
        for name in sorted(found.entries, key=lambda name: (server_slug(name, ()) != name, name)):
            entry = found.entries[name]
            if earlier := self.servers.get(name):
                if entry.folder or earlier.entry == entry:
                    continue  # a skill uses the server that is there
                self._retire(earlier)
            taken = {x.slug for x in self.servers.values() if x is not earlier}
            server = Server(entry, server_slug(name, taken), self.ctx, self._allowed, self._changed)
            self.servers[name] = server
            added.append(server)
        if self._serving:
            self._launch(added)
        return added

    async def use_skill(self, skill: SkillUse) -> None:
        scope: Scope = "project" if skill.scope == "project" else "user"
        # The model is about to follow the skill, so even the app waits.
        found = sources.of_skill(skill.path, scope)
        found.give_variables(skill.path, skill.variables)
        await self._wait(self.add(found))

    async def private_tools(self, section: SettingsSection) -> list[Tool]:
        found = sources.EntryCollector()
        found.add(section.value, section.path, section.scope)
        found.give_variables(section.path, section.variables)
        for problem in found.problems:
            self._warn(problem)
        servers = []
        for name, entry in found.entries.items():
            if (key := (section.source, name)) not in self._private:
                slug = server_slug(name, {x.slug for x in self.servers.values()})
                self._private[key] = Server(entry, slug, self.ctx, self._allowed, self._changed)
            servers.append(server := self._private[key])
            if server.state in ("off", "withheld") and not entry.disabled:
                server.start()
        await self._wait(servers)
        return [tool for server in servers for tool in tools_of(server)]

    def add_given(self, table: object) -> None:
        """Servers that an editor or another extension names. They outrank the files'."""
        found = sources.EntryCollector()
        found.add(table, "the editor" if self.ctx.mode == "acp" else "an extension", "program")
        self.add(found)

    def add_to_checkup(self, checkup: Checkup) -> None:
        """Report to `omk doctor` what can be checked without starting a server."""
        from shutil import which

        checkup.problems += self.problems
        for server in filter(self.is_enabled, self.servers.values()):
            start = f'MCP server "{server.name}": '
            entry = server.expanded.entry
            search = entry.env.get("PATH") or None
            if problem := server.start_problem():
                checkup.problems.append(start + problem)
            elif (
                entry.command and "/" not in entry.command and not which(entry.command, path=search)
            ):
                checkup.problems.append(f"{start}{server.entry.target} is not on PATH. Install it.")
            checkup.notes += [start + note for note in server.notes]

    def named(self, name: str) -> Server:
        for server in (*self.servers.values(), *self._private.values()):
            if name in (server.name, server.slug):
                return server
        there = (
            f"There are: {', '.join(sorted(self.servers))}." if self.servers else "There are none."
        )
        raise OmkError(f'No MCP server is named "{name}". {there}')

    def is_enabled(self, server: Server) -> bool:
        choice = self.choices.enabled(server.name)
        return not server.entry.disabled if choice is None else choice

    async def close(self) -> None:
        self._serving = False
        servers = (*self.servers.values(), *self._private.values())
        await asyncio.gather(*(server.stop() for server in servers))

    def _read_options(self) -> None:
        # A project cannot allow itself anything.
        for section in self._omk.settings_sections("mcp"):
            if section.scope != "project" and isinstance(section.value, dict):
                lists = (v for k, v in section.value.items() if Fields.plain_key(k) == "allowenv")
                self._always_allowed |= {str(x) for names in lists for x in sources.names_in(names)}
        self._options = self._omk.settings("mcp", McpSettings)

    def _allowed(self) -> set[str]:
        return self.choices.variables() | self._always_allowed

    def _launch(self, servers: Iterable[Server], afresh: bool = False) -> None:
        for problem in self.problems:
            self._warn(problem)
        for server in filter(self.is_enabled, servers):
            if afresh:
                server.start()
            else:
                server.start_when_needed()
        self._show()

    def _retire(self, server: Server) -> None:
        self._omk.background(lambda ctx: server.stop())

    async def _close_with_session(self, ctx: Context) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            await self.close()

    def _changed(self, server: Server) -> None:
        if not self._serving:
            if server.state == "ready":
                self.registry.update(self.servers.values())
            return
        start = f'MCP server "{server.name}": '
        if server.state in ("failed", "login", "withheld"):
            self._warn(f"{start}{server.error}")
        elif server.state in ("ready", "idle"):
            self._warned.discard(f"{start}{server.error}")
            for note in server.warnings:
                self._warn(start + note)
        self.registry.update(self.servers.values())
        self._show()

    def _refit(self) -> None:
        self.registry.fit()
        self._show()

    def _show(self) -> None:
        self._omk.set_panel("mcp", panel(self.servers.values(), self.registry))

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.ctx.ui.notify(text, "warning")

    async def _input(self, event: Input, ctx: Context) -> Handled | None:
        if event.source == "literal":
            return None
        if event.text.startswith("/mcp__"):  # perhaps a prompt of a server that is still starting
            name, *args = event.text[1:].split(maxsplit=1)
            await self._wait(self.servers.values())
            if run := self.registry.commands.get(name):
                try:
                    await run("".join(args), ctx)
                except OmkError as error:
                    ctx.ui.notify(str(error), "error")
                return Handled()
        if "@" in event.text:
            await prompts.attach(
                event, {x.slug: x for x in self.servers.values()} | self.servers, ctx
            )
        return None

    async def _wait_if_headless(self) -> None:
        if not self.ctx.attended:
            late = await self._wait(x for x in self.servers.values() if x not in self._waited)
            self._waited |= set(late)

    async def _wait(self, servers: Iterable[Server]) -> list[Server]:
        """Wait for servers that are starting. Returns those that took too long."""
        starting = [server for server in servers if server.state == "connecting"]
        if not starting:
            return []
        seconds, ui = self._options.wait_seconds, self.ctx.ui
        ui.set_working_message(f"Starting {', '.join(server.name for server in starting)}")
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    for server in starting:
                        await server.settled.wait()
        finally:
            ui.set_working_message(None)
        late = [server for server in starting if server.state == "connecting"]
        for server in late:
            self._warn(
                f'MCP server "{server.name}" is not ready after {seconds:g} s, so omk goes on '
                "without it for now. The setting mcp.waitSeconds allows more."
            )
        return late
