"""/mcp: the list of servers, and what can be done to one."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

from omk.api import Action, Choice, Document, OmkError, Picker

from .hub import Hub
from .panel import details, label, status
from .server import Server

VERBS = ("enable", "disable", "restart", "log", "login", "logout")


def completions(hub: Hub) -> list[str]:
    servers = hub.servers.values()
    return [
        *(
            f"{verb} {x.slug}"
            for x in servers
            for verb in VERBS
            if x.entry.url or verb not in VERBS[-2:]
        ),
        *sorted({f"allow {name}" for server in servers for name in server.expanded.withheld}),
    ]


async def run(hub: Hub, args: str) -> None:
    verb, _, rest = args.strip().partition(" ")
    if not verb:
        await _browse(hub)
    elif verb in ("allow", "revoke") and rest:
        allow(hub, rest.split(), verb == "allow")
        for server in hub.servers.values():
            if server.entry.scope == "project" and server.state != "off":
                server.start()
    elif verb in VERBS and rest:
        await _do(hub, verb, hub.named(rest.strip()))
    else:
        raise OmkError(f"Use /mcp, /mcp {'|'.join(VERBS)} NAME, or /mcp allow|revoke VARIABLE.")


def allow(hub: Hub, variables: list[str], allowed: bool) -> None:
    if not all(re.fullmatch(r"[A-Za-z_]\w*", name) for name in variables):
        raise OmkError("Give the names of environment variables, such as WIKI_TOKEN.")
    for name in variables:
        hub.choices.allow(name, allowed)
    may = "may now" if allowed else "may no longer"
    hub.ctx.ui.notify(f"This project's MCP servers {may} have {', '.join(variables)}.")


async def _do(hub: Hub, verb: str, server: Server) -> None:
    ui = hub.ctx.ui
    if verb == "log":
        await ui.show(f"Log of {server.name}", Document("\n".join(server.log) or "It is empty."))
        return
    if verb in ("enable", "disable"):
        hub.choices.enable(server.name, verb == "enable")
    elif verb == "login":
        await server.login()
        ui.notify(f'Signed in to "{server.name}".')
    elif verb == "logout":
        had = await server.logout()
        ui.notify(f'Signed out of "{server.name}".' if had else f'"{server.name}" had no login.')
    if not hub.is_enabled(server):
        await server.stop()
        if verb == "restart":
            raise OmkError(f'"{server.name}" is off. Use /mcp enable {server.slug}.')
    elif verb != "enable" or server.state not in ("ready", "connecting"):
        server.start()


async def _browse(hub: Hub) -> None:
    ui, offering = hub.ctx.ui, hub.offering
    servers = sorted(hub.servers.values(), key=lambda server: server.name)
    if not servers:
        ui.notify("There are no MCP servers. Add one with `omk mcp add`, then /reload.")
        return
    if not ui.interactive:
        for server in servers:
            await server.settled.wait()
        text = "\n\n".join(
            f"{x.name}: {status(x, offering).text}\n{details(x, offering)}" for x in servers
        )
        await ui.show("MCP servers", Document(text))
        return

    def key(verb: str) -> Callable[[str | None], Awaitable[None]]:
        async def act(name: str | None) -> None:
            if name is not None:
                server = hub.servers[name]
                toggle = "disable" if hub.is_enabled(server) else "enable"
                await _do(hub, verb or toggle, server)
                # The list is drawn again only when this returns.
                with suppress(TimeoutError):
                    await asyncio.wait_for(server.settled.wait(), 0 if verb == "log" else 3)

        return act

    name: str | None = None
    while name := await ui.pick(
        Picker[str](
            title="MCP servers",
            choices=lambda: [Choice(x.name, label(x), [status(x, offering)]) for x in servers],
            current=name,
            preview=lambda name: Document(details(hub.servers[name], offering)),
            actions=[
                Action("ctrl+t", "on/off", key("")),
                Action("ctrl+r", "restart", key("restart")),
                Action("ctrl+l", "log", key("log")),
            ],
        )
    ):
        if await _menu(hub, hub.servers[name]):
            return


async def _menu(hub: Hub, server: Server) -> bool:
    """Whether the server was changed."""
    ui, withheld = hub.ctx.ui, " ".join(sorted(server.expanded.withheld))
    options = {f"Let this project have {withheld}": "allow"} if withheld else {}
    if hub.is_enabled(server):
        options |= {"Sign in": "login"} if server.state == "login" else {}
        options |= {"Restart": "restart", "Turn off": "disable"}
    else:
        options["Turn on"] = "enable"
    options |= {"Show the tools": "details", "Show the log": "log"}
    if server.entry.url:
        options |= {"Sign in": "login", "Sign out": "logout"}
    verb = options.get(await ui.select(server.name, list(options)) or "")
    if verb == "details":
        await ui.show(server.name, Document(details(server, hub.offering)))
    elif verb == "allow":
        await run(hub, f"allow {withheld}")
    elif verb:
        await _do(hub, verb, server)
    return verb not in (None, "details", "log")
