"""A server on the SDK, for what protocol 2026-07-28 does in another way."""

from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("modern")


def late() -> str:
    return "here now"


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(late)
    await ctx.notify_tools_changed()
    return ctx.protocol_version


class Person(BaseModel):
    name: str


def ask_who() -> Elicit[Person]:
    return Elicit("Who are you?", Person)


@server.tool()
def greet(person: Annotated[Person, Resolve(ask_who)]) -> str:
    return f"Hello, {person.name}"


server.run()
