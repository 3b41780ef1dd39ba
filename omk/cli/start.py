"""Starts a conversation in the front end that the command line asks for.

The runtime is imported late, so that the app takes keys while it loads.
"""

import argparse
import re
import sys
from typing import TYPE_CHECKING

from omk import __version__
from omk.cli import args as arguments
from omk.errors import UsageError

if TYPE_CHECKING:
    from omk.api.context import Mode
    from omk.cli.command_line import CommandLine

_ONLY_IN: dict[str, tuple["Mode", ...]] = {
    "resume": ("tui", "inline"),
    "inline": ("inline",),
    "use_theme": ("tui", "inline"),
    "full_updates": ("json", "rpc"),
    "verbose": ("tui", "inline", "print"),
    "output_schema": ("print",),
    "print": ("print", "json"),
    **dict.fromkeys(
        ("continue", "session", "session_id", "fork", "name", "worktree"),
        ("tui", "inline", "print", "json", "rpc"),
    ),
}


def start(argv: list[str]) -> int:
    outcome = None
    if argv and argv[0][:1] != "-" and re.fullmatch(r"\w[\w:.-]*", argv[0]):
        import asyncio

        from omk.cli.subcommands import run_subcommand

        outcome = asyncio.run(run_subcommand(argv))
    if isinstance(outcome, int):
        return outcome
    argv = outcome or argv
    args = arguments.parse(argv)
    if args.version:
        print(__version__)
        return 0
    if args.help or args.list_models is not None:
        import asyncio

        from omk.cli.command_line import CommandLine
        from omk.cli.describe import describe

        return asyncio.run(describe(CommandLine(argv, args)))
    if args.export is not None:
        from omk.cli.export import export

        arguments.refuse_unknown(args)
        return export(args.export, next(iter(args.messages), None))
    mode = _mode(args)
    if mode in ("tui", "inline"):
        return _start_interactive(argv, args, mode)
    command_line = _prepared(argv, args)
    from omk.cli import inputs
    from omk.cli.headless import run_headless

    if mode in ("print", "json") and outcome is None:
        command_line.piped = inputs.read_stdin(needed=not (args.messages or args.files))
    return run_headless(command_line, mode)


def _start_interactive(argv: list[str], args: argparse.Namespace, mode: "Mode") -> int:
    from omk.view.terminal.type_ahead import TypeAhead

    with TypeAhead() as type_ahead:
        # A worktree's set-up command may write to the terminal, or ask on it.
        # After -r, the first keys are meant for the list of sessions and not for the model.
        if mode == "tui" and not (args.bg or args.resume) and args.worktree is None:
            type_ahead.listen()
        command_line = _prepared(argv, args)
        from omk.cli.interactive import run_interactive

        return run_interactive(command_line, mode, type_ahead)


def _prepared(argv: list[str], args: argparse.Namespace) -> "CommandLine":
    """The command line, once omk is in the folder that it is to work in."""
    import asyncio

    from omk.cli.command_line import CommandLine
    from omk.runtime.resuming import moved_to_its_checkout
    from omk.system.text import printable

    command_line = CommandLine(argv, args)
    if args.worktree is not None:
        from omk.cli.worktree import enter

        print(printable(asyncio.run(enter(args.worktree))), file=sys.stderr)
        command_line = CommandLine(argv)
    elif moved := moved_to_its_checkout(command_line.options):
        command_line.move(moved)
    if args.bg:
        from omk.cli.live.background import prepare

        prepare(command_line)
    return command_line


def _mode(args: argparse.Namespace) -> "Mode":
    terminal = all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stdout))
    mode: Mode = "inline" if args.inline else "tui"
    if args.mode in ("json", "rpc", "acp"):
        mode = args.mode
    elif args.print or not (terminal or args.bg):
        mode = "print"
    for key, modes in _ONLY_IN.items():
        if getattr(args, key) and mode not in modes:
            why = (
                " (stdin or stdout is not a terminal)" if mode == "print" and not args.print else ""
            )
            name = "the full-screen app" if mode == "tui" else f"{mode} mode"
            raise UsageError(
                f"--{key.replace('_', '-')} has no effect in {name}{why}. Leave it out."
            )
    return mode
