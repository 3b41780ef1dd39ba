"""Hands the command line to the full-screen app or the inline mode."""

import gc
import os

from msgspec.structs import replace

from omk.api.context import Mode
from omk.api.ui import UI
from omk.cli.command_line import CommandLine
from omk.cli.first_start import offer_toolsets
from omk.commands.builtin import install_all
from omk.live import keeper
from omk.live.records import RESUMED_ID
from omk.runtime.resuming import resuming_in
from omk.runtime.session import Session
from omk.view.launch import LaunchConfig
from omk.view.live.process import LiveProcess
from omk.view.terminal.type_ahead import TypeAhead


def launch_of(command_line: CommandLine, mode: Mode) -> LaunchConfig:
    async def open_session(ui: UI) -> Session:
        session = await command_line.open(ui, mode)
        install_all(session)
        command_line.opened = session
        return session

    args = command_line.args
    options = command_line.options
    chooses_tools = (
        options.toolsets or options.active_tools is not None or not options.builtin_tools
    )
    return LaunchConfig(
        open_session,
        command_line.prompts,
        command_line.images,
        args.verbose,
        args.resume,
        args.use_theme,
        None if chooses_tools or args.bg else offer_toolsets,
        bool(command_line.piped.strip()),
    )


def run_interactive(
    command_line: CommandLine, mode: Mode, type_ahead: TypeAhead | None = None
) -> int:
    """Restarts to resume a session of another checkout, since everything depends on the cwd."""
    live = LiveProcess(
        keeper.current,
        os.environ.pop(RESUMED_ID, None),
        command_line.resume_arguments,
        background=command_line.args.bg,
    )
    while (
        (code := _run(command_line, mode, live, type_ahead)) == 0
        and command_line.opened
        and (path := command_line.opened.workspace.ending.successor)
    ):
        command_line.piped = ""
        command_line.args.resume = False
        command_line.args.files = []
        command_line.args.messages = []
        command_line.args.unknown = []
        folder = (
            command_line.opened.conversation.store.other_checkout(path) or command_line.options.cwd
        )
        command_line.move(
            resuming_in(
                folder,
                path,
                command_line.opened.conversation.store,
                replace(command_line.options, name=None),
            )
        )
    live.terminal.announce_exit(code)
    return code


def _run(
    command_line: CommandLine, mode: Mode, live: LiveProcess, type_ahead: TypeAhead | None
) -> int:
    if mode == "inline":
        from omk.modes.inline.run import run as run_inline

        return run_inline(launch_of(command_line, mode), live)
    from omk.tui.run import run

    gc.freeze()  # as in `main`, now for Textual's modules
    return run(launch_of(command_line, mode), live, type_ahead)
