"""How servers look in the sidebar, in /mcp and in `omk mcp list`."""

from collections.abc import Iterable
from typing import Any

from omk.api import Panel, Row, Span, and_more, one_line, plural, short_count

from .empty_panel import NO_SERVERS
from .servers.server import Server, State
from .tools.registry import ToolRegistry

_MAX_ROWS = 8
_OFFERING = ("ready", "idle")
_STATE_STYLES: dict[State, tuple[str, Any, str]] = {
    "off": ("○", "dim", "off"),
    "idle": ("◇", "muted", "idle"),
    "connecting": ("◌", "muted", "connecting"),
    "ready": ("●", "success", "ready"),
    "failed": ("✗", "error", "failed"),
    "login": ("!", "warning", "needs login"),
    "withheld": ("!", "warning", "needs a secret"),
}


def label(server: Server) -> list[Span]:
    mark, tone, _ = _STATE_STYLES[server.state]
    return [Span(f"{mark} ", tone), Span(server.name, "muted" if server.state == "off" else "text")]


def status(server: Server, registry: ToolRegistry) -> Span:
    _, tone, word = _STATE_STYLES[server.state]
    if server.state not in _OFFERING:
        return Span(word, tone)
    tokens = short_count(registry.tokens.get(server.slug, 0))
    cost = "by search" if server.slug in registry.deferred else tokens
    tools = plural(len(registry.tools.get(server.slug, ())), "tool")
    return Span(f"{tools} · {'idle' if server.state == 'idle' else cost}", "muted")


def panel(servers: Iterable[Server], registry: ToolRegistry) -> Panel:
    ordered = sorted(servers, key=lambda x: (x.state == "off", x.state in _OFFERING, x.name))
    if not ordered:
        return NO_SERVERS
    rows = []
    for server in ordered[:_MAX_ROWS]:
        rows.append(Row(label(server), [status(server, registry)]))
        if server.state == "failed":
            rows.append(Row([Span(f"  {server.error}", "dim")]))
    if len(ordered) > _MAX_ROWS:
        rows.append(Row.note(and_more(len(ordered) - _MAX_ROWS)))
    ready = sum(server.state == "ready" for server in ordered)
    idle = sum(server.state == "idle" for server in ordered)
    counts = [f"{ready} of {len(ordered)} ready"] if idle < len(ordered) else []
    if idle:
        counts.append(f"{idle} idle")
    summary = [Span(", ".join(counts), "muted")]
    is_quiet = all(server.state in (*_OFFERING, "off") for server in ordered)
    return Panel("MCP", summary, rows=rows, command="/mcp", state="quiet" if is_quiet else "normal")


def details(server: Server, registry: ToolRegistry) -> str:
    entry, catalogue = server.entry, server.catalogue
    tools = registry.tools.get(server.slug, [])
    tokens = registry.tokens.get(server.slug, 0)
    lines = [f"{entry.type} {entry.target}, from {entry.source}"]
    if server.error:
        lines.append(f"Last error: {server.error}")
    lines += server.notes
    if server.state == "idle":
        lines.append("It starts when it is first used. This is what it offered last time:")
    if server.state in _OFFERING:
        sizes = len(tools), len(catalogue.prompts), len(catalogue.resources)
        offered = ", ".join(map(plural, sizes, ("tool", "prompt", "resource")))
        cost = "kept out of requests" if server.slug in registry.deferred else "in every request"
        lines += [f"{offered}; about {short_count(tokens)} tokens, {cost}", ""]
    lines += [f"{x.name.split('__', 2)[-1]}: {one_line(x.description)[:100]}" for x in tools]
    return "\n".join(lines)
