"""/mcp: the list of servers, and what can be done to one."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

from omk.api import Action, Choice, Document, OmkError, Picker

from .manager import ServerManager
from .panel import details, label, status
from .servers.server import Server

VERBS = ("enable", "disable", "restart", "log", "login", "logout")


def completions(manager: ServerManager) -> list[str]:
    servers = manager.servers.values()
    return [
        *(
            f"{verb} {x.slug}"
            for x in servers
            for verb in VERBS
            if x.entry.url or verb not in VERBS[-2:]
        ),
        *sorted({f"allow {name}" for server in servers for name in server.expanded.withheld}),
    ]


async def run(manager: ServerManager, args: str) -> None:
    verb, _, rest = args.strip().partition(" ")
    if not verb:
        await _browse(manager)
    elif verb in ("allow", "revoke") and rest:
        allow(manager, rest.split(), verb == "allow")
        for server in manager.servers.values():
            if server.entry.scope == "project" and server.state != "off":
                server.start()
    elif verb in VERBS and rest:
        await _do(manager, verb, manager.named(rest.strip()))
    else:
        raise OmkError(f"Use /mcp, /mcp {'|'.join(VERBS)} NAME, or /mcp allow|revoke VARIABLE.")


def allow(manager: ServerManager, variables: list[str], allowed: bool) -> None:
    if not all(re.fullmatch(r"[A-Za-z_]\w*", name) for name in variables):
        raise OmkError("Give the names of environment variables, such as WIKI_TOKEN.")
    for name in variables:
        manager.choices.allow(name, allowed)
    may = "may now" if allowed else "may no longer"
    manager.ctx.ui.notify(f"This project's MCP servers {may} have {', '.join(variables)}.")


async def _do(manager: ServerManager, verb: str, server: Server) -> None:
    ui = manager.ctx.ui
    if verb == "log":
        await ui.show(
            f"Log of {server.name}", Document("\n".join(server.log.lines) or "It is empty.")
        )
        return
    if verb in ("enable", "disable"):
        manager.choices.enable(server.name, verb == "enable")
    elif verb == "login":
        await server.login()
        ui.notify(f'Signed in to "{server.name}".')
    elif verb == "logout":
        had = await server.logout()
        ui.notify(f'Signed out of "{server.name}".' if had else f'"{server.name}" had no login.')
    if not manager.is_enabled(server):
        await server.stop()
        if verb == "restart":
            raise OmkError(f'"{server.name}" is off. Use /mcp enable {server.slug}.')
    elif verb != "enable" or server.state not in ("ready", "connecting"):
        server.start()


async def _browse(manager: ServerManager) -> None:
    ui = manager.ctx.ui
    registry = manager.registry
    servers = sorted(manager.servers.values(), key=lambda server: server.name)
    if not servers:
        ui.notify("There are no MCP servers. Add one with `omk mcp add`, then /reload.")
        return
    if not ui.interactive:
        for server in servers:
            if server.state == "idle":  # whoever asks wants to know whether it works
                server.start()
        for server in servers:
            await server.settled.wait()
        text = "\n\n".join(
            f"{x.name}: {status(x, registry).text}\n{details(x, registry)}" for x in servers
        )
        await ui.show("MCP servers", Document(text))
        return

    def key(verb: str) -> Callable[[str | None], Awaitable[None]]:
        async def act(name: str | None) -> None:
            if name is not None:
                server = manager.servers[name]
                toggle = "disable" if manager.is_enabled(server) else "enable"
                await _do(manager, verb or toggle, server)
                # The list is drawn again only when this returns.
                with suppress(TimeoutError):
                    await asyncio.wait_for(server.settled.wait(), 0 if verb == "log" else 3)

        return act

    name: str | None = None
    while name := await ui.pick(
        Picker[str](
            title="MCP servers",
            choices=lambda: [Choice(x.name, label(x), [status(x, registry)]) for x in servers],
            current=name,
            preview=lambda name: Document(details(manager.servers[name], registry)),
            actions=[
                Action("ctrl+t", "on/off", key("")),
                Action("ctrl+r", "restart", key("restart")),
                Action("ctrl+l", "log", key("log")),
            ],
        )
    ):
        if await _menu(manager, manager.servers[name]):
            return


async def _menu(manager: ServerManager, server: Server) -> bool:
    """Offer the actions for one server. True if the user changed it."""
    ui = manager.ctx.ui
    withheld = " ".join(sorted(server.expanded.withheld))
    options = {f"Let this project have {withheld}": "allow"} if withheld else {}
    if manager.is_enabled(server):
        if server.state == "login":
            options["Sign in"] = "login"
        options |= {
            "Start" if server.state == "idle" else "Restart": "restart",
            "Turn off": "disable",
        }
    else:
        options["Turn on"] = "enable"
    options |= {"Show the tools": "details", "Show the log": "log"}
    if server.entry.url:
        options |= {"Sign in": "login", "Sign out": "logout"}
    verb = options.get(await ui.select(server.name, list(options)) or "")
    if verb == "details":
        await ui.show(server.name, Document(details(server, manager.registry)))
    elif verb == "allow":
        await run(manager, f"allow {withheld}")
    elif verb:
        await _do(manager, verb, server)
    return verb not in (None, "details", "log")
