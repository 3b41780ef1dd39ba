"""Hands the command line to the full-screen app or the inline mode."""

from typing import TYPE_CHECKING

from omk.api.context import Mode
from omk.api.ui import UI
from omk.commands.builtin import install_all
from omk.runtime.session import Session
from omk.view.launch import Launch

if TYPE_CHECKING:
    from omk.cli.start import Start


def launch_of(line: "Start", mode: Mode) -> Launch:
    async def open_session(ui: UI) -> Session:
        session = await line.open(ui, mode)
        install_all(session)
        return session

    args = line.args
    return Launch(
        open_session, line.prompts, line.images, args.verbose, args.resume, args.use_theme
    )


def run_interactive(line: "Start", mode: Mode) -> int:
    if mode == "inline":
        from omk.modes.inline.run import run as run_inline

        return run_inline(launch_of(line, mode))
    from omk.tui.run import run

    return run(launch_of(line, mode))
