"""A server on the SDK, for what protocol 2026-07-28 does in another way."""

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("modern")


def late() -> str:
    return "here now"


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(late)
    await ctx.notify_tools_changed()
    return ctx.protocol_version


server.run()
