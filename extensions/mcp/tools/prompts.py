"""A server's prompts as slash commands, and its resources as `@server:uri` in a message."""

import shlex
from collections.abc import Awaitable, Callable

from omk.api import Context, Image, Input, OmkError, Text, lazy_pattern, one_line, text_of

from ..convert.catalogue import PromptDefinition
from ..convert.content import bounded, to_content
from ..servers.server import Server
from .server_tools import read_resource

MENTION = lazy_pattern(r"(?<!\S)@([\w.-]+):(\w[\w+.-]*:\S*[^\s.,;:!?)])")


def hint(prompt: PromptDefinition) -> str:
    return one_line(
        " ".join(f"<{x}>" if must else f"[{x}]" for x, must in prompt.arguments.items())
    )


def command(server: Server, prompt: PromptDefinition) -> Callable[[str, Context], Awaitable[None]]:
    async def run(args: str, ctx: Context) -> None:
        arguments = _arguments(args, prompt)
        for name in [x for x, must in prompt.arguments.items() if must and x not in arguments]:
            if not (answer := await ctx.ui.input(f"{prompt.name}: {name}")):
                raise OmkError(f"The prompt {prompt.name} takes {hint(prompt)}.")
            arguments[name] = answer
        result = await server.ask(lambda connection: connection.prompt(prompt.name, arguments))
        blocks = []
        for message in result["messages"]:
            if message["role"] == "assistant":
                blocks.append({"text": "Assistant:"})
            blocks.append(message["content"])
        content = await bounded(await to_content(blocks, ctx), ctx)
        if not content:
            raise OmkError(f"The prompt {prompt.name} is empty.")
        await ctx.send(
            "\n\n".join(x.text for x in content if isinstance(x, Text)),
            images=[x for x in content if isinstance(x, Image)],
        )

    run.__doc__ = one_line(prompt.description) or f"A prompt of {server.name}"
    return run


async def attach(event: Input, servers: dict[str, Server], ctx: Context) -> None:
    """Add the resources that the message mentions. `servers` is by the name in a mention."""
    for name, uri in dict.fromkeys(MENTION.findall(event.text)):
        if (server := servers.get(name)) and "resources" in server.entry.features:
            try:
                content = await bounded(await read_resource(server, uri), ctx)
            except OmkError as error:
                ctx.ui.notify(f"{uri} is not attached. {error}", "warning")
                continue
            event.text += f'\n\n<resource uri="{uri}">\n{text_of(content)}\n</resource>'
            event.images = [*event.images, *(x for x in content if isinstance(x, Image))]


def _arguments(text: str, prompt: PromptDefinition) -> dict[str, str]:
    """In order, or as name=value. The last one takes the words that are left."""
    try:
        words = shlex.split(text)
    except ValueError:  # an apostrophe
        words = text.split()
    named = {}
    loose = []
    for word in words:
        name, equals, value = word.partition("=")
        if equals and name in prompt.arguments:
            named[name] = value
        else:
            loose.append(word)
    free = [name for name in prompt.arguments if name not in named]
    if loose and not free:
        raise OmkError(f"The prompt {prompt.name} takes {hint(prompt) or 'no arguments'}.")
    if len(loose) > len(free):
        loose[len(free) - 1 :] = [" ".join(loose[len(free) - 1 :])]
    return named | dict(zip(free, loose, strict=False))
