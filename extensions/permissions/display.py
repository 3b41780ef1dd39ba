"""How the mode and the sandbox show on the editor's border and in the sidebar."""

from collections.abc import Sequence

from omk.api import Panel, Row, Span, plural

from .config import Config

MEANINGS = {
    "plan": "changes nothing",
    "dontAsk": "refuses what it would ask",
    "default": "asks before edits and commands",
    "acceptEdits": "asks before commands",
    "auto": "asks before commands outside the sandbox",
    "bypassPermissions": "asks only where a rule says so",
}
_SHORT = {"default": "ask first", "acceptEdits": "accept edits", "dontAsk": "don't ask"}


def label(mode: str, sandbox: str) -> list[Span]:
    words = [] if mode == "bypassPermissions" else [_SHORT.get(mode, mode)]
    words += [] if sandbox == "off" else [f"sandbox {sandbox}"]
    return [Span(" · ".join(words), "special" if mode == "plan" else "accent")] if words else []


def panel(mode: str, config: Config, refused: Sequence[str]) -> Panel | None:
    if mode == "bypassPermissions" and config.sandbox == "off" and not (config.rules or refused):
        return None
    rows = []
    if config.sandbox != "off":
        network = "network" if config.network else "no network"
        rows.append(Row([Span("sandbox", "muted")], [Span(f"{config.sandbox}, {network}")]))
    rows += [Row([Span("✗ ", "error"), Span(text, "muted")]) for text in list(refused)[-2:]]
    summary = [] if mode == "bypassPermissions" else [_SHORT.get(mode, mode)]
    summary += [plural(len(config.rules), "rule")] if config.rules else []
    text = Span(" · ".join(summary), "muted")
    return Panel("Permissions", [text], rows=rows, command="/permissions")
