"""`--help` and `--list-models`, to both of which extensions can add."""

import contextlib

from omk.api.ui import UI
from omk.cli import args as arguments
from omk.cli.command_line import CommandLine
from omk.errors import OmkError
from omk.system.text import printable


async def describe(command_line: CommandLine) -> int:
    if command_line.args.help:
        flags = []
        subcommands = {}
        with contextlib.suppress(OmkError):  # help must work whatever is broken
            session = await command_line.load(UI(), "print")
            flags = list(session.workspace.extensions.flags.declared.values())
            offered = session.workspace.extensions.merged(lambda offer: offer.subcommands)
            subcommands = {name: handler.description for name, handler in offered.items()}
            await session.close()
        print(printable(arguments.help_text(flags, subcommands)))
        return 0
    from omk.cli.models import list_models

    session = await command_line.load(UI(), "print")
    try:
        await session.workspace.models.ask_all(command_line.args.list_models)
        return list_models(session.workspace.models, command_line.args.list_models)
    finally:
        await session.close()
