"""/help, /hotkeys, /changelog and the command palette."""

from functools import partial

from omk.api.command import Command
from omk.api.ui import Choice, Document, Picker, Span
from omk.config import paths
from omk.config.keys import ACTIONS, section
from omk.errors import OmkError
from omk.runtime.session import Session
from omk.system.text import one_line
from omk.view.front import FrontEnd

_BASICS = {
    "tui.input.submit": "Send. While omk works, steer it: the message goes in after this turn",
    "app.message.followUp": "Queue a message for when omk has finished",
    "tui.input.newLine": "New line",
    "app.interrupt": "Stop. Twice in an empty editor: the session's tree",
    "@": "Name a file",
    "!": "Run a shell command. With !! the model does not see it",
    "app.palette": "Search all commands and actions",
    "app.exit": "Quit, from an empty editor",
}
_NAME_WIDTH = 18


def install(session: Session) -> None:
    if not isinstance(ui := session.ui, FrontEnd):
        return
    add = session.commands.add
    add(Command("help", "Show the basics and all commands", partial(_help, session, ui)))
    add(Command("hotkeys", "Show all keys", partial(_hotkeys, session, ui)))
    add(Command("changelog", "Show what has changed in omk", partial(_changelog, ui)))
    add(Command("palette", "Search all commands and actions", partial(_palette, session, ui)))


async def _help(session: Session, ui: FrontEnd, _: str) -> None:
    basics = [(ui.keymap.label(name), meaning) for name, meaning in _BASICS.items()]
    commands = sorted(session.commands.all(), key=lambda command: command.name)
    parts = [_table("Basics", "Key", [row for row in basics if row[0]]), "`/hotkeys` has all keys."]
    kinds = {"Commands": ("builtin", "extension"), "Prompts": ("prompt",), "Skills": ("skill",)}
    for title, sources in kinds.items():
        rows = [(f"/{c.name} {c.hint}", c.description) for c in commands if c.source in sources]
        parts.append(_table(title, "Command", rows))
    await ui.show("Help", Document("\n\n".join(filter(None, parts)), "markdown"))


async def _hotkeys(session: Session, ui: FrontEnd, _: str) -> None:
    groups: dict[str, list[tuple[str, str]]] = {"App": []}
    for action, binding in ACTIONS.items():
        if ui.offers(action):
            keys = ", ".join(ui.keymap.keys(action)) or "no key"
            groups.setdefault(section(action), []).append(
                (keys, f"{binding.description}\n{action}")
            )
    groups["Extensions"] = [
        (shortcut.key, shortcut.description)
        for shortcut in session.extensions.shortcuts
        if not ui.keymap.shortcut_problem(shortcut.key)
    ]
    file = paths.shorten(paths.agent_dir() / "keybindings.json")
    parts = [f'To change a key, put `"action id": "key"` in `{file}` and run `/reload`.']
    parts += [_table(title, "Keys", rows) for title, rows in groups.items()]
    await ui.show("Keys", Document("\n\n".join(filter(None, parts)), "markdown"))


async def _changelog(ui: FrontEnd, _: str) -> None:
    try:
        text = paths.bundled("CHANGELOG.md").read_text(encoding="utf-8")
    except OSError as error:
        raise OmkError(f"The changelog cannot be read: {error.strerror}. Reinstall omk.") from None
    await ui.show("Changelog", Document(text, "markdown"))


async def _palette(session: Session, ui: FrontEnd, query: str) -> None:
    rows: list[Choice[Command | str]] = [
        Choice(c, [Span(f"/{c.name} ".ljust(_NAME_WIDTH), "accent"), Span(c.description)])
        for c in sorted(session.commands.all(), key=lambda c: (c.run is None, c.name))
        if c.name != "palette"
    ]
    rows += [
        Choice(action, binding.description, ui.keymap.label(action), action)
        for action, binding in ACTIONS.items()
        if section(action) in ("App", "Transcript") and ui.offers(action)
        if action not in ("app.palette", "app.interrupt", "app.clear", "app.exit")
    ]
    chosen = await ui.pick(Picker(title="Commands", choices=lambda: rows, query=query))
    if isinstance(chosen, str):
        ui.perform(chosen)
    elif chosen and chosen.run and not chosen.hint.startswith("<"):
        await chosen.run("")
    elif chosen:  # it may need arguments, and sending it would cost money
        ui.set_editor_text(f"/{chosen.name} {ui.editor_text()}")


def _table(title: str, heading: str, rows: list[tuple[str, str]]) -> str:
    """A description may have an action's id on a second line, which gets a column."""
    if not rows:
        return ""
    with_ids = heading == "Keys" and title != "Extensions"
    lines = [f"## {title}", "", f"| {heading} | What it does |{' Action id |' * with_ids}"]
    lines.append("|---|---|" + "---|" * with_ids)
    for name, description in rows:
        words = description.split("\n") if with_ids else [description]
        code = one_line(name).replace("|", "\\|")
        lines.append(f"| `` {code} `` | {' | '.join(map(_literal, words))} |")
    return "\n".join(lines)


def _literal(text: str) -> str:
    return "".join(f"\\{c}" if c in "\\`*_[]<>|~&" else c for c in one_line(text))
