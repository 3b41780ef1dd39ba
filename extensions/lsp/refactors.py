"""The tools that change files: rename and code actions. The server only proposes the text."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated

from omk.api import Context, ToolError, ToolResult, one_line

from .catalogue import project_top
from .places import at, capped, existing, name_of
from .pool import ServerPool
from .queries import Column
from .server import Server
from .source import Json, Source, path_of

_MAX_FILES = 500

_Changes = dict[Path, tuple[str, str]]


class RefactorTools:
    """The tools that apply a language server's edits."""

    def __init__(self, pool: ServerPool) -> None:
        self._pool = pool

    async def lsp_rename(
        self, ctx: Context, path: str, line: int, symbol: str, newName: str, column: Column = None
    ) -> ToolResult:
        """Rename the symbol on this line in every file that uses it."""
        if len(newName.split()) != 1 or newName != newName.strip() or "." in symbol + newName:
            raise ToolError("symbol and newName must each be one name, without spaces or dots.")
        file = existing(path, ctx)
        async with self._pool.use(file, ctx) as server:
            source = await server.documents.load(file, ctx)
            params = at(file, source, source.locate(line, symbol, column)[0]) | {"newName": newName}
            changes = await _changes(
                server, lambda: server.ask("textDocument/rename", "renameProvider", params), ctx
            )
        if not changes:
            raise ToolError(f'{server.name} cannot rename "{symbol}" to "{newName}" there.')
        return await ctx.edit_files(changes)

    async def lsp_actions(
        self,
        ctx: Context,
        path: str,
        line: int,
        endLine: int | None = None,
        apply: Annotated[str | None, "A listed title"] = None,
    ) -> ToolResult:
        """List the quick fixes and refactorings for these lines, or apply one."""
        if endLine is not None and endLine < line:
            raise ToolError("endLine comes before line.")
        file = existing(path, ctx)
        async with self._pool.use(file, ctx) as server:
            source = await server.documents.load(file, ctx)
            actions = await _actions(server, file, source, line, endLine or line)
            listed = "\n".join(capped(list(actions), len(actions), "actions"))
            if apply is None:
                return ToolResult.text(listed or f"{server.name} offers no action there.")
            if apply not in actions:
                raise ToolError(f'There is no action "{apply}". On offer:\n{listed or "none"}')
            changes = await _changes(server, lambda: _edit_of(server, actions[apply]), ctx)
        return await ctx.edit_files(changes)


async def _actions(
    server: Server, file: Path, source: Source, first: int, last: int
) -> dict[str, Json]:
    """By title, those that omk can apply."""
    text = source.line(first)
    start = source.span(first)[0] + len(text) - len(text.lstrip())
    end = source.span(last)[1]
    await server.idle()
    problems = [
        x
        for x in await server.diagnostics.of(file)
        if source.offset(x["range"]["start"]) <= end and source.offset(x["range"]["end"]) >= start
    ]
    whole = {"start": source.position(start), "end": source.position(end)}
    # Several servers offer a fix only when they are asked about the very range of its problem.
    questions = [(x["range"], {"diagnostics": [x], "only": ["quickfix"]}) for x in problems[:10]]
    actions: dict[str, Json] = {}
    for span, context in [*questions, (whole, {"diagnostics": problems})]:
        params = {"textDocument": {"uri": file.as_uri()}, "range": span, "context": context}
        for action in (
            await server.ask("textDocument/codeAction", "codeActionProvider", params) or []
        ):
            if isinstance(action.get("command"), str):  # the protocol's older form
                action = {"title": action["title"], "command": action}
            if _only_edits(server, action):
                _add(actions, action)
    return actions


def _only_edits(server: Server, action: Json) -> bool:
    # To move code, typescript-language-server creates the new file by itself.
    if action.get("disabled") or action.get("kind", "").startswith("refactor.move"):
        return False
    command = (action.get("command") or {}).get("command")
    return bool(action.get("edit")) or command is None or command in server.spec.edit_commands


def _add(actions: dict[str, Json], action: Json) -> None:
    """Two actions may share a title, as when one fix is on offer in two places."""
    title = name = one_line(action["title"])
    number = 1
    while name in actions and _effect(actions[name]) != _effect(action):
        number += 1
        name = f"{title} ({number})"
    actions.setdefault(name, action)


def _effect(action: Json) -> object:
    return action.get("edit") or action.get("command") or action.get("kind")


async def _edit_of(server: Server, action: Json) -> Json | None:
    if not (action.get("edit") or action.get("command")):
        action = await server.connection.request("codeAction/resolve", action) or {}
    if edit := action.get("edit"):
        return dict(edit)
    command = action.get("command") or {}
    if command.get("command") not in server.spec.edit_commands:
        raise ToolError(f"{server.name} gives no edit for that action.")
    offered = server.offered = []
    try:
        await server.connection.request("workspace/executeCommand", command)
    finally:
        server.offered = None
    if len(offered) != 1:
        raise ToolError(f"{server.name} answers that action with {len(offered)} edits, not one.")
    return offered[0]


async def _changes(
    server: Server, propose: Callable[[], Awaitable[Json | None]], ctx: Context
) -> _Changes:
    """Positions hold only in text that the server was given, so it is given every file first."""
    for _ in range(3):
        edits = _by_file(await propose(), ctx)
        revision = server.documents.revision
        sources = {
            path: await server.documents.load(path, ctx)
            if server.documents.serves(path)
            else Source(await ctx.read_text(path))
            for path in edits
        }
        if server.documents.revision == revision:
            return {path: (x.text, x.edited(edits[path])) for path, x in sources.items()}
    raise ToolError("The files keep changing, so nothing was changed. Try again.")


def _by_file(edit: Json | None, ctx: Context) -> dict[Path, list[Json]]:
    steps = (edit or {}).get("documentChanges") or [
        {"textDocument": {"uri": uri}, "edits": edits}
        for uri, edits in ((edit or {}).get("changes") or {}).items()
    ]
    found: dict[Path, list[Json]] = defaultdict(list)
    top = project_top(ctx)
    for step in steps:
        if "kind" in step or not (path := path_of(step["textDocument"]["uri"])):
            raise ToolError("That would create, move or delete a file, which omk leaves to you.")
        if not path.is_relative_to(top):
            raise ToolError(f"That would change {name_of(path, ctx)}, outside the project.")
        found[path] += step["edits"]
    if len(found) > _MAX_FILES:
        raise ToolError(f"That would change {len(found)} files, and the limit is {_MAX_FILES}.")
    return found
