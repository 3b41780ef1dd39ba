"""The App composes the screen, opens the session, and routes keys."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import monotonic

from textual import events

from omk.ai.messages import Image
from omk.config.keys import ACTIONS, section
from omk.config.settings.store import SettingsStore
from omk.runtime.session import Session
from omk.tui.editor.keys import key_of
from omk.tui.editor.widget import Editor
from omk.tui.log import write_log
from omk.tui.presenter import ScreenPresenter
from omk.tui.screen import MainScreen
from omk.tui.textual_internals import BaseApp, TypedAhead
from omk.tui.ui import ScreenUI
from omk.view.controls import Controls
from omk.view.launch import LaunchConfig
from omk.view.live.process import LiveProcess
from omk.view.terminal.type_ahead import TypeAhead
from omk.view.transcript.links import FileLink, LinkTarget, SavedAgent

_ACTIONS = [action for action in ACTIONS if section(action) in ("App", "Transcript")]
_OPENING_SECONDS = 0.5
"""How long the session may take to open before the screen is shown without it."""


class OmkApp(BaseApp, inherit_bindings=False):
    """The full-screen app. It opens the session, and decides which widget gets each key."""

    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False

    def __init__(
        self,
        launch: LaunchConfig,
        live: LiveProcess | None = None,
        type_ahead: TypeAhead | None = None,
    ) -> None:
        """Without `live`, no other process can see or reach the session."""
        super().__init__(
            detached=live is not None and not live.terminal.is_shown, type_ahead=type_ahead
        )
        self._live = live
        self._launch = launch
        self.ui = ScreenUI(self)
        self.session: Session | None = None
        self.controls: Controls | None = None
        self._presenter: ScreenPresenter | None = None
        self._showable = asyncio.Event()
        self._shown = asyncio.Event()

    def get_default_screen(self) -> MainScreen:
        return self.main

    async def on_load(self) -> None:
        """Most often the session opens, or fails to, before the terminal is touched."""
        ui = self.ui
        self.main = MainScreen(ui, lambda command: self._submit(command, [], False))
        ui.dialogs.changed = partial(self.in_context, self.main.show_dialog)
        self.main.editor.on_submit = self._submit
        self.main.view.on_open = self._open
        self._work = asyncio.create_task(self._run_session())
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._showable.wait(), _OPENING_SECONDS)
        if self.session is None:  # it is asking about trust, or installing a package
            saved = SettingsStore(Path.cwd(), False).current
            self.capture_mouse_input(saved.mouse)
            ui.set_theme(self._launch.theme or saved.theme or ui.theme.name)

    def on_ready(self) -> None:
        self._shown.set()
        self.app_resume_signal.subscribe(self, self._resumed, immediate=True)

    async def on_unmount(self) -> None:
        await self.close_session()

    async def close_session(self) -> None:
        if self._live:
            self._live.close()
        if self._presenter:
            self._presenter.stop()
        self._work.cancel()
        await asyncio.wait([self._work], timeout=1)
        if self.controls:
            await self.controls.close()

    async def _run_session(self) -> None:
        try:
            self.session = session = await self._launch.open(self.ui)
            self.controls = controls = Controls(session)
            controls.restore = lambda *message: self.main.editor.restore(*message)
            self.main.editor.attach(session)
            self._presenter = ScreenPresenter(self, self.ui, self.main, session, self._launch)
            self._presenter.start()
            self._showable.set()
            live = self._live
            if live:
                live.open(session, controls)
            beginning = controls.spawn(controls.begin(self._launch))
            await self._shown.wait()
            if live:
                await live.go_to_background(controls, beginning)
            self.changed()
            if session.route.model:
                session.workspace.client.preload(session.route.model)
            await session.workspace.ending.quit.wait()
            self.exit()
        except Exception as error:
            self.fail(error)
        finally:
            self._showable.set()

    async def on_event(self, event: events.Event) -> None:
        """Handle input at once, not through widgets' queues, so typed-ahead keys keep order."""
        if isinstance(event, events.AppFocus | events.AppBlur):
            self.ui.notifier.focus(isinstance(event, events.AppFocus))
        elif not isinstance(event, events.Key | events.Paste) or self.main.widget_has_input:
            await super().on_event(event)
        elif event.is_forwarded:
            pass
        elif isinstance(event, events.Key):
            await self._press(key_of(event), event.character)
        elif self.ui.dialogs.current:
            self.ui.dialogs.dispatch(lambda dialog: dialog.paste(event.text))
            self.main.box.update()
        else:
            self.main.editor.paste(event.text)
            self.ui.dialogs.typed_at = monotonic()

    def on_typed_ahead(self, typed: TypedAhead) -> None:
        """These keys were pressed before any question was on the screen, so none answers one."""
        editor = self.main.editor
        for event in typed.events:
            if isinstance(event, events.Paste):
                editor.paste(event.text)
            elif isinstance(event, events.Key) and not editor.press(key_of(event), event.character):
                action = self.ui.keymap.find(key_of(event), _ACTIONS)
                if action and not self.ui.dialogs.current:
                    self.perform(action)
        if editor.text:
            self.ui.dialogs.typed_unseen()

    def on_key(self, event: events.Key) -> None:
        """A key that a focused widget has let through."""
        key = key_of(event)
        if self.ui.dialogs.current:
            self.ui.dialogs.dispatch(lambda dialog: dialog.press(key, None))
        elif action := self.ui.keymap.find(key, _ACTIONS):
            self.perform(action)

    def on_editor_notice(self, notice: Editor.Notice) -> None:
        self.ui.notify(notice.message, notice.level)

    async def _press(self, key: str, character: str | None) -> None:
        main = self.main
        keymap = self.ui.keymap
        dialogs = self.ui.dialogs
        self.ui.notifier.pressed()
        if dialogs.swallows_enter(keymap.matches(key, "tui.select.confirm")):
            return
        dialogs.typed_at = 0
        if dialogs.current and not keymap.matches(key, "app.suspend"):
            dialogs.dispatch(lambda dialog: dialog.press(key, character))
            main.box.update()
        elif main.sidebar.press(key):
            pass
        elif not dialogs.current and main.editor.press(key, character):
            if main.editor.text:
                dialogs.typed_at = monotonic()
            if character and character.isprintable():
                return
        elif action := keymap.find(key, _ACTIONS):
            self.perform(action)
        elif self.controls:
            self.controls.shortcut(key)
        for _ in range(4):  # lets a dialog that the key asked for open before the next key
            await asyncio.sleep(0)

    def perform(self, action: str) -> bool:
        view = self.main.view
        sidebar = self.main.sidebar
        own: dict[str, Callable[[], object]] = {
            "app.suspend": self._suspend,
            "app.tools.expand": self.ui.transcript.toggle_tools,
            "app.thinking.toggle": self.ui.transcript.toggle_thinking,
            "app.sidebar.toggle": sidebar.toggle,
            "app.sidebar.focus": sidebar.enter,
            "app.transcript.pageUp": view.page_up,
            "app.transcript.pageDown": view.page_down,
            "app.transcript.top": view.top,
            "app.transcript.bottom": view.bottom,
            "app.transcript.previousPrompt": view.previous_prompt,
            "app.transcript.nextPrompt": view.next_prompt,
            "app.transcript.previousCall": view.previous_call,
            "app.transcript.nextCall": view.next_call,
            "app.transcript.fold": view.fold,
            "app.transcript.open": view.open_marked,
            "app.transcript.search": view.search,
        }
        self.changed()
        if action in own:
            own[action]()
        elif action == "app.interrupt" and view.dismiss():
            pass
        elif self.controls:
            return self.controls.perform(action) or self.main.editor.perform(action)
        elif action in ("app.clear", "app.exit"):
            self.exit(return_code=130)
        return True

    def _submit(self, text: str, images: Sequence[Image], follow_up: bool) -> None:
        if self.controls:
            self.main.view.bottom()
            self.controls.submit(text, images, "followUp" if follow_up else "steer")
        else:
            self.main.editor.restore(text, images)

    def _open(self, target: LinkTarget) -> None:
        if self.controls is None or self.ui.dialogs.current:
            return
        if isinstance(target, SavedAgent):
            self.controls.spawn(self.ui.watch_saved_agent(target))
        elif not isinstance(target, FileLink):
            self.controls.spawn(self.ui.watch_agent(target))
        elif os.path.isdir(target.path):  # noqa: PTH112
            self.ui.copy_soon(str(target.path))
        else:
            self.controls.spawn(self.ui.open_file(*target))

    def use_editor(self, editor: Editor) -> None:
        editor.on_submit = self._submit
        if self.session:
            editor.attach(self.session)
        self.main.replace_editor(editor)

    def apply_theme_to_widgets(self) -> None:
        from omk.tui.hosted import theme_widgets

        self.in_context(theme_widgets, self, self.ui.theme)

    def changed(self) -> None:
        if self._presenter:
            self._presenter.changed()
        else:
            if self.ui.dialogs.current:
                self._showable.set()
            self.main.box.update()

    def survives_hangup(self) -> bool:
        return self.ui.terminal_owner is not None and self.ui.terminal_owner.lost()

    def take_terminal(self, descriptor: int) -> None:
        super().take_terminal(descriptor)
        self._resumed(None)

    def _suspend(self) -> None:
        """No shell has an attached session as its job, so there the key detaches."""
        owner = self.ui.terminal_owner
        if owner and not owner.is_first_terminal:
            owner.detach()
        else:
            self.action_suspend_process()

    def _resumed(self, _: object) -> None:
        self.ui.notifier.resumed()
        self.main.refresh(layout=True)

    def log_output(self, text: str) -> None:
        write_log(self.session.workspace.secrets.text(text) if self.session else text)
