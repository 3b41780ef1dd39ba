"""A server's tools and resources as tools of omk's."""

import json
from collections.abc import Iterable
from functools import partial
from typing import Any

from msgspec.structs import replace

from omk.api import Effects, Image, OmkError, Text, Tool, ToolError, ToolResult, ToolRun, text_of

from ..convert.catalogue import ToolDefinition
from ..convert.content import CHARACTERS_PER_TOKEN, bounded, of_result, to_content
from ..convert.naming import safe_names
from ..servers.server import Server

_READER = "read_resource"


def tools_of(server: Server) -> list[Tool]:
    catalogue = server.catalogue
    own = [definition.name for definition in catalogue.tools]
    reader = f"{_READER}_by_uri" if _READER in own else _READER
    names = safe_names(f"mcp__{server.slug}__", [*own, reader])
    told = f'From the MCP server "{server.slug}": {catalogue.instructions}'
    guidelines = told if catalogue.instructions else ""
    tools = [
        Tool(
            name=names[definition.name],
            description=server.ctx.mask(definition.description),
            parameters=definition.parameters,
            execute=partial(_call, server, definition, server.state == "idle"),
            prepare=dict,  # the server checks them, against the schema as it wrote it
            read_only=definition.read_only,
            guidelines=guidelines,
        )
        for definition in catalogue.tools
    ]
    if catalogue.resources:
        tools.append(
            Tool(
                name=names[reader],
                description=f"Read a resource of {server.slug}. Without a uri, list them.",
                parameters={"type": "object", "properties": {"uri": {"type": "string"}}},
                execute=partial(_read, server),
                effects=lambda arguments, cwd: Effects(),
                guidelines=guidelines,
            )
        )
    return tools


def tokens_of(tools: Iterable[Tool]) -> int:
    """About how many the definitions add to every request."""
    tools = list(tools)
    size = sum(len(json.dumps([x.name, x.description, x.parameters])) for x in tools)
    return (size + sum(map(len, {x.guidelines for x in tools}))) // CHARACTERS_PER_TOKEN


async def read_resource(server: Server, uri: str) -> list[Text | Image]:
    result = await server.ask(lambda connection: connection.resource(uri))
    return await to_content(result["contents"], server.ctx)


async def _call(
    server: Server,
    definition: ToolDefinition,
    remembered: bool,
    arguments: dict[str, Any],
    run: ToolRun,
) -> ToolResult:
    async def report(text: str) -> None:
        await run.progress(ToolResult.text(server.ctx.mask(text)))

    sent = {definition.renamed.get(name, name): value for name, value in arguments.items()}
    try:
        if remembered:
            await server.connected()
            _require_unchanged(definition, server)
        result = await server.ask(lambda connection: connection.call(definition.name, sent, report))
    except OmkError as error:
        raise ToolError(str(error)) from None
    content = await bounded(await of_result(result, server.ctx), run.ctx)
    if result.get("isError"):
        raise ToolError(text_of(content) or "The tool failed without saying why.")
    return ToolResult(content)


def _require_unchanged(remembered: ToolDefinition, server: Server) -> None:
    """The model wrote the call, and guards judged it, by the remembered definition."""
    now = next((x for x in server.catalogue.tools if x.name == remembered.name), None)
    if now is None or replace(now, description=remembered.description) != remembered:
        what = "has changed" if now else "no longer has"
        raise ToolError(
            f'The call was not made: MCP server "{server.name}" {what} this tool. '
            "Go by the definitions that you have now."
        )


async def _read(server: Server, arguments: dict[str, Any], run: ToolRun) -> ToolResult:
    try:
        if uri := arguments.get("uri"):
            content = await read_resource(server, uri)
        else:
            await server.connected()  # a remembered list may be out of date
            rows = (f"{uri}: {about}" for uri, about in server.catalogue.resources.items())
            content = [Text(server.ctx.mask("\n".join(rows)))]
    except OmkError as error:
        raise ToolError(str(error)) from None
    return ToolResult(await bounded(content, run.ctx))
