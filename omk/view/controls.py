"""What typed lines and keys do to a session, in the full-screen app and the inline mode alike."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from omk.ai.messages import Image, UserMessage, text_of
from omk.api.events import Delivery, InputSource
from omk.api.services.jobs import Jobs
from omk.api.services.permissions import Permissions
from omk.errors import OmkError
from omk.runtime.leaving import quit_if_wanted
from omk.runtime.session import Session
from omk.system import process
from omk.system.notifier import Notifier
from omk.view.interactive_ui import InteractiveUI
from omk.view.launch import LaunchConfig

_DOUBLE_PRESS_SECONDS = {"escape": 0.5, "clear": 2.0}
_UNDER_WAY_SECONDS = 3
_COMMANDS = {
    "app.model.select": "model",
    "app.changes.review": "diff",
    "app.sessions.all": "dashboard",
    "app.palette": "palette",
    "app.session.new": "new",
    "app.session.tree": "tree",
    "app.session.fork": "fork",
    "app.session.resume": "resume",
}


class Controls:
    """The link from the user's messages, commands and keys to the session."""

    def __init__(self, session: Session) -> None:
        assert isinstance(session.ui, InteractiveUI)
        self._session = session
        self._ui = session.ui
        self.restore: Callable[[str, Sequence[Image]], None] = self._restore_text
        """Gives an unsent message back to the editor. Replace it to keep the images too."""
        self.has_sent = False
        self.failure: OmkError | None = None
        """Why the last message or command was refused or failed."""
        self.changed = Notifier[()]()
        """A message or command has been taken, or has ended."""
        self._tasks: dict[asyncio.Task[None], object] = {}
        """Each with the dialog that was open when it began."""
        self._messages: set[asyncio.Task[None]] = set()
        """The tasks of messages that are on their way to the run or its queues."""
        self._asides: set[asyncio.Task[None]] = set()
        """They are not among `_tasks`, since they are no work of the session's."""
        self._last_press = "", 0.0

    @property
    def is_busy(self) -> bool:
        """Whether a message or a command is still being dealt with.

        A command whose screen is only being read is no work, unlike one that was sent since.
        """
        dialog = self._ui.dialogs.current
        return any(dialog is None or dialog is earlier for earlier in self._tasks.values())

    async def begin(self, launch: LaunchConfig) -> None:
        """Start the session, and do what the command line asked for. Subscribe first."""
        session = self._session
        await session.start()
        first = session.tree
        if launch.resume:
            await self._report_errors(self._command("resume"))
        if session.route.problem and session.tree is first:  # /resume has asked already if needed
            await self._report_errors(self._find_model())
        if launch.welcome and session.route.model and not launch.prompts:
            await self._report_errors(launch.welcome(session))
        for index, prompt in enumerate(launch.prompts):
            source: InputSource = "piped" if launch.piped and not index else "interactive"
            await self._report_errors(
                self._send(prompt, () if index else launch.images, "followUp", source)
            )

    async def close(self) -> None:
        for task in [*self._tasks, *self._asides]:
            task.cancel()
        await self._session.close()
        await process.stop_all()

    def spawn(self, work: Awaitable[object]) -> asyncio.Task[None]:
        """Run `work` in the background. If it fails the user is told."""
        task = asyncio.create_task(self._report_errors(work))
        self._tasks[task] = self._ui.dialogs.current
        task.add_done_callback(self._tasks.pop)
        task.add_done_callback(lambda _: self.changed.notify())
        self.changed.notify()
        return task

    def submit(self, text: str, images: Sequence[Image] = (), deliver: Delivery = "steer") -> None:
        """A message, a `/command`, or a `!` or `!!` shell line."""
        self._last_press = "", 0.0
        if text.startswith("!") and (line := text[1:].removeprefix("!").strip()):
            self.spawn(self._session.shell.run(line, exclude=text.startswith("!!")))
        elif self._is_aside(text):
            self._start_aside(text)
        elif text.strip() or images:
            task = self.spawn(self._send(text, images, deliver))
            found = self._session.commands.match(text)
            if not (found and found[0].run):
                self._messages.add(task)
                task.add_done_callback(self._messages.discard)

    async def send_from_outside(self, text: str, *, literal: bool) -> None:
        """A message from another process. It returns once that is under way, or raises OmkError."""
        if not literal and self._is_aside(text):
            self._start_aside(text)
            return
        source: InputSource = "literal" if literal else "interactive"
        task = self.spawn(self._send(text, (), "steer", source, is_typed=False))
        try:
            await self.wait_until_under_way(task)
        except OmkError:
            self.failure = None  # the sender is told, and the last prompt's outcome stands
            raise

    async def wait_until_under_way(self, task: asyncio.Task[None]) -> None:
        """Until it has ended, become a run or asked something. Raises what it has failed with."""
        was_running = self._session.running
        was_open = self._ui.dialogs.current
        deadline = time.monotonic() + _UNDER_WAY_SECONDS
        while not task.done() and time.monotonic() < deadline:
            await asyncio.wait([task], timeout=0.005)
            dialog = self._ui.dialogs.current
            has_asked = dialog and (dialog.asks or dialog is not was_open)
            if has_asked or (self._session.running and not was_running):
                break
        if task.done() and self.failure:
            raise self.failure

    def perform(self, action: str) -> bool:
        """Do what an action of keybindings.json means. False if it means nothing here and now."""
        if action in _COMMANDS:
            self.spawn(self._command(_COMMANDS[action]))
        elif action == "app.interrupt":
            self._escape()
        elif action == "app.clear":
            self._clear()
        elif action == "app.exit" and not self._ui.editor_text():
            self.spawn(quit_if_wanted(self._session))
        elif action == "app.message.sendNow":
            self._send_now()
        elif action == "app.command.background":
            self._move_to_background()
        elif action == "app.permissions.cycle":
            self._cycle_permissions()
        elif action == "app.message.dequeue":
            if not self._take_back():
                self._ui.flash("There is no queued message to take back.")
        elif action == "app.thinking.cycle":
            self.spawn(self._cycle_thinking())
        elif action in ("app.model.cycleForward", "app.model.cycleBackward"):
            self.spawn(self._cycle_model(1 if action.endswith("Forward") else -1))
        else:
            return False
        return True

    def shortcut(self, key: str) -> bool:
        """Run the extension's shortcut for this key, if there is one that may have it."""
        keymap = self._ui.keymap
        shortcuts = {
            shortcut.key: shortcut for shortcut in self._session.workspace.extensions.shortcuts
        }
        if (name := keymap.find(key, shortcuts)) is None or keymap.shortcut_problem(key):
            return False
        self.spawn(shortcuts[name].run())
        return True

    async def _report_errors(self, work: Awaitable[object]) -> None:
        try:
            await work
        except OmkError as error:
            self.failure = error
            self._ui.notify(str(error), "error")
        except Exception as error:
            self._session.events.report_bug("a command", error)

    async def _send(
        self,
        text: str,
        images: Sequence[Image],
        deliver: Delivery,
        source: InputSource = "interactive",
        *,
        is_typed: bool = True,
    ) -> None:
        self.has_sent = True
        self.failure = None
        found = self._session.commands.match(text)
        try:
            await self._session.submit(text, images, deliver, source)
        except OmkError:
            if is_typed and not (found and found[0].run):
                self.restore(text, images)
            raise

    async def _command(self, name: str) -> None:
        command = self._session.commands.get(name)
        if not (command and command.run):
            raise OmkError(f"There is no /{name} here.")
        await command.run("")

    def _is_aside(self, text: str) -> bool:
        found = self._session.commands.match(text)
        return found is not None and found[0].is_aside

    def _start_aside(self, text: str) -> None:
        async def run() -> None:
            try:
                await self._session.submit(text)
            except OmkError as error:
                self._ui.notify(str(error), "error")
            except Exception as error:
                self._session.events.report_bug("a command", error)

        self._asides.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._asides.discard)

    def _send_now(self) -> None:
        session = self._session
        was_running = session.running
        has_draft = bool(self._ui.editor_text().strip())
        sending = self._ui.queue_draft()

        async def interrupt() -> None:
            if sending:
                await asyncio.wait([sending])
            if self._messages:
                await asyncio.wait(self._messages)
            if session.queues.steering.texts or session.queues.follow_up.texts:
                await session.send_queued_now()
            elif not has_draft:
                self._ui.flash("There is nothing to send. Type a message first.")

        if was_running or not has_draft:
            self.spawn(interrupt())

    def _move_to_background(self) -> None:
        session = self._session
        jobs = session.workspace.extensions.service(Jobs)
        if not session.foreground.running:
            self._ui.flash("No command is running that can be moved to the background.")
        elif jobs is None:
            self._ui.flash("That needs the jobs extension, which is not loaded.")
        else:
            try:
                for command in session.foreground.running:
                    jobs.adopt(command, session.ctx)
            except OmkError as error:
                self._ui.notify(str(error), "error")

    def _cycle_permissions(self) -> None:
        if permissions := self._session.workspace.extensions.service(Permissions):
            self._ui.flash(permissions.cycle_mode(self._session.ctx))
        else:
            self._ui.flash("The permissions extension is not loaded.")

    @property
    def _is_working(self) -> bool:
        session = self._session
        return bool(
            session.running or session.shell.running or session.agents.working or self._asides
        )

    def _stop(self) -> None:
        self._take_back()
        self._session.lock.interrupt()
        self._session.shell.interrupt()
        for aside in self._asides:
            aside.cancel()

    def _escape(self) -> None:
        if self._is_working:
            self._stop()
            return
        name = self._session.settings.current.double_escape_action
        if name == "none" or self._ui.editor_text().strip():
            return
        command = self._session.commands.get(name)
        if not (command and command.run):  # /rewind comes with the checkpoints extension
            name = "tree"
        if self._is_double_press("escape"):
            self._ui.flash("")
            self.spawn(self._command(name))
        elif self._session.tree.totals().messages:
            self._ui.flash(f"Press {self._ui.keymap.label('app.interrupt')} twice for /{name}.")

    def _clear(self) -> None:
        if self._ui.editor_text():
            self._ui.set_editor_text("")
            self._last_press = "clear", time.monotonic()
        elif self._is_working and not self._session.lock.abort.requested:
            self._stop()
            self._last_press = "", 0.0  # one press too many must not quit
        elif self._is_double_press("clear"):
            self.spawn(quit_if_wanted(self._session))
        else:
            self._ui.flash(f"Press {self._ui.keymap.label('app.clear')} again to quit.")

    def _is_double_press(self, key: str) -> bool:
        (last, then), now = self._last_press, time.monotonic()
        again = last == key and now - then < _DOUBLE_PRESS_SECONDS[key]
        self._last_press = "" if again else key, now
        return again

    def _take_back(self) -> bool:
        messages = self._session.queues.take_back()
        if messages:
            blocks = [block for message in messages for block in message.content]
            text = "\n\n".join(
                x.as_typed if isinstance(x, UserMessage) else text_of(x.content) for x in messages
            )
            self.restore(text, [block for block in blocks if isinstance(block, Image)])
        return bool(messages)

    def _restore_text(self, text: str, images: Sequence[Image]) -> None:
        draft = self._ui.editor_text()
        self._ui.set_editor_text(f"{text}\n\n{draft}" if draft.strip() else text)
        if images:
            self._ui.notify(
                "The message is back in the editor, but without its images. Attach them again.",
                "warning",
            )

    async def _find_model(self) -> None:
        route = self._session.route
        if not route.is_unset:
            self._ui.notify(route.problem or "", "warning")
        has_choice = not route.is_unset and self._session.workspace.models.available()
        await self._command("model" if has_choice else "setup")

    async def _cycle_thinking(self) -> None:
        model = self._session.route.require()
        if await self._session.route.cycle_thinking() is None:
            self._ui.flash(f"{model.ref} has no thinking levels.")

    async def _cycle_model(self, step: int) -> None:
        model = await self._session.route.cycle(step)
        self._ui.flash(
            f"Model: {model.ref}"
            if model
            else "There is no other model to switch to. /scoped-models chooses them."
        )
