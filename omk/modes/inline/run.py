"""Opens the session and runs it inline."""

import asyncio
import contextlib
import os
import signal

from omk.errors import UsageError
from omk.modes.inline.screen import InlinePresenter
from omk.modes.inline.ui import InlineUI
from omk.runtime.session import Session
from omk.view.controls import Controls
from omk.view.launch import LaunchConfig
from omk.view.live.process import LiveProcess
from omk.view.terminal.program import run_program

_OPENING_SECONDS = 0.3
"""How long the session may take to open before the editor is shown without it."""


def run(launch: LaunchConfig, live: LiveProcess | None = None) -> int:
    if os.environ.get("TERM") == "dumb":
        raise UsageError('This terminal cannot move its cursor (TERM=dumb). Use omk -p "prompt".')
    return run_program(_InlineProgram(launch, live), message_prefix="\n")


class _InlineProgram:
    """The inline mode as a TerminalProgram."""

    def __init__(self, launch: LaunchConfig, live: LiveProcess | None) -> None:
        self._live = live
        self._launch = launch
        self.session: Session | None = None
        self._ui: InlineUI | None = None
        self._opened = asyncio.Event()
        self._ended = asyncio.Event()
        self._outcome: int | Exception = 0

    async def run(self) -> int:
        self._ui = ui = InlineUI(self.end)
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGWINCH, lambda: ui.screen.request(now=True))
        ui.terminal.take()
        tasks = [asyncio.create_task(work) for work in (self._run_session(ui), self._listen(ui))]
        for task in tasks:
            task.add_done_callback(self._task_done)
        try:
            await self._ended.wait()
        finally:
            try:
                if self._live:
                    self._live.close()
                if ui.screen.presenter:
                    ui.screen.presenter.stop()
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks, timeout=1)
                if ui.controls:
                    await ui.controls.close()
                ui.screen.draw(last=True)
            finally:
                ui.terminal.release()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def end(self, outcome: int | Exception) -> None:
        """Takes an exit code or a fatal error. Only the first call counts."""
        if not self._ended.is_set():
            self._outcome = outcome
            self._ended.set()

    def restore_terminal(self) -> None:
        if self._ui:
            self._ui.terminal.release()

    def is_terminal_lent(self) -> bool:
        return self._ui is not None and not self._ui.terminal.active

    async def _run_session(self, ui: InlineUI) -> None:
        self.session = session = await self._launch.open(ui)
        ui.controls = controls = Controls(session)
        controls.restore = ui.composer.restore
        ui.composer.attach(session)
        ui.screen.presenter = InlinePresenter(ui, ui.screen, session, self._launch)
        ui.screen.presenter.start()
        if self._live:
            self._live.open(session, controls)
        controls.spawn(controls.begin(self._launch))
        self._opened.set()
        await session.workspace.ending.quit.wait()

    async def _listen(self, ui: InlineUI) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._opened.wait(), _OPENING_SECONDS)
        ui.screen.shown = True
        ui.screen.draw()
        if self.session and self.session.route.model:
            self.session.workspace.client.preload(self.session.route.model)
        await ui.take_input()

    def _task_done(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            error = task.exception()
            self.end(error if isinstance(error, Exception) else 0)
