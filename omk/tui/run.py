"""Runs the full-screen app."""

from omk.runtime.session import Session
from omk.tui.app import OmkApp
from omk.tui.log import redact_log
from omk.tui.textual_internals import set_frame_period
from omk.view.launch import LaunchConfig
from omk.view.live.process import LiveProcess
from omk.view.terminal.program import run_program
from omk.view.terminal.type_ahead import TypeAhead

_FRAME_SECONDS = 0.003
"""A key's echo waits for the next frame. What streams limits its own rate, so this is free."""


def run(
    launch: LaunchConfig, live: LiveProcess | None = None, type_ahead: TypeAhead | None = None
) -> int:
    set_frame_period(_FRAME_SECONDS)
    app = OmkApp(launch, live, type_ahead)
    try:
        return run_program(_AppProgram(app))
    finally:
        if app.session:
            redact_log(app.session.workspace.secrets.redactor)


class _AppProgram:
    """The app as a TerminalProgram."""

    def __init__(self, app: OmkApp) -> None:
        self._app = app

    @property
    def session(self) -> Session | None:
        return self._app.session

    async def run(self) -> int:
        app = self._app
        try:
            try:
                await app.run_async()
            finally:
                await app.close_session()
        except Exception as error:
            app.failure = app.failure or error
        if app.failure:
            raise app.failure
        return app.return_code or 0

    def end(self, code: int) -> None:
        self._app.exit(return_code=code)

    def restore_terminal(self) -> None:
        self._app.restore_terminal()

    def is_terminal_lent(self) -> bool:
        return self._app.is_terminal_lent()
