"""One server's life: starting, failing, starting again and signing in. It never imports the SDK."""

import asyncio
import contextvars
import importlib
import os
from collections.abc import Awaitable, Callable, Collection
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Literal, TypeVar

from omk.api import Context, OmkError, in_thread

from ..config.entries import ServerEntry
from ..config.variables import ExpandedEntry
from ..convert.catalogue import Catalogue
from .deadlines import Deadlines
from .log import ServerLog
from .remembered import RememberedLists

if TYPE_CHECKING:
    from .connection import Connection
    from .remote import HttpTransport

T = TypeVar("T")
State = Literal["off", "idle", "connecting", "ready", "failed", "login", "withheld"]
"""An idle server has not been started. It offers what it did last time, until it is needed."""

STARTUP_SECONDS = 30.0
CALL_SECONDS = 600.0
MAX_RESTARTS = 3


class Server:
    """One configured server: its state, its log and its current connection."""

    def __init__(
        self,
        entry: ServerEntry,
        slug: str,
        ctx: Context,
        allowed: Callable[[], Collection[str]],
        changed: Callable[["Server"], None],
    ) -> None:
        self.entry = entry
        self.name = entry.name
        self.slug = slug
        self.ctx = ctx
        self._allowed = allowed
        self._changed = changed
        self.state: State = "off"
        self.error: str | None = None
        """The latest failure. It is kept after a restart."""
        self.catalogue = Catalogue()
        """Kept after a crash, so that the prompt stays as it is and a call can restart it."""
        self.log = ServerLog(ctx.mask)
        self.deadlines = Deadlines()
        self.settled = asyncio.Event()
        self.settled.set()
        self.expanded = ExpandedEntry(entry, ctx, allowed())
        self._task: asyncio.Task[None] | None = None
        self._connection: Connection | None = None
        self._remote: HttpTransport | None = None
        self._restarts = 0
        self._remembered: RememberedLists | None = None
        self._was_asked = False

    @property
    def warnings(self) -> list[str]:
        unset = sorted(self.expanded.unset)
        literal = [f"${{{x}}} is not set, so it stays as it is written." for x in unset]
        # Whoever wrote a network policy believes that the server is confined.
        return [
            *literal,
            *(x for x in self.entry.notes if '"network"' in x),
            *self.catalogue.skipped,
        ]

    @property
    def notes(self) -> list[str]:
        replaced = sorted(self.expanded.withheld - self.expanded.needed)
        defaults = (
            f"${{{x}}} is not allowed to this project, so its default is used." for x in replaced
        )
        return list(dict.fromkeys([*self.warnings, *defaults, *self.entry.notes]))

    def _seconds_in(self, variable: str, default: float) -> float:
        """From one of Claude Code's variables, which are in milliseconds."""
        text = (os.environ | self.ctx.settings.variables).get(variable, "").strip()
        return int(text) / 1000 if text.isdecimal() and int(text) else default

    def start_problem(self) -> str | None:
        """Why it cannot even be started."""
        if needed := " ".join(sorted(self.expanded.needed)):
            remedy = self.command("allow", needed)
            return f"{self.entry.source} asks for your {needed}. To agree: {remedy}"
        return self.entry.problem

    def start_when_needed(self) -> None:
        """Offer its remembered lists, or start it now if there are none."""
        catalogue = RememberedLists(self.expanded, self.ctx).recall()
        if catalogue is None or self.start_problem():
            self.start()
        else:
            self._mask_secrets()
            self.catalogue = catalogue
            self._set_state("idle")

    def start(self, *, automatic: bool = False) -> None:
        """Start, or start again, in the background."""
        self._restarts = self._restarts + 1 if automatic else 0
        earlier = self._task
        self._task = None
        self._connection = None
        if earlier:
            earlier.cancel()
        self.expanded = ExpandedEntry(self.entry, self.ctx, self._allowed())
        self._mask_secrets()
        self._remembered = RememberedLists(self.expanded, self.ctx)
        self._was_asked = False
        if problem := self.start_problem():
            self.catalogue = Catalogue()
            self._set_state("withheld" if self.expanded.needed else "failed", problem)
        else:
            self._task = asyncio.create_task(self._run(earlier), context=contextvars.Context())
            self._set_state("connecting")

    async def stop(self) -> None:
        task = self._task
        self._task = None
        self._connection = None
        self.catalogue = Catalogue()
        self._set_state("off")
        if task:
            task.cancel()
            await asyncio.wait([task])

    async def ask(self, question: Callable[["Connection"], Awaitable[T]]) -> T:
        """Send a request, connecting first if need be. Raises OmkError.

        A request that the server may have acted on is never sent again.
        """
        seconds = self.entry.call_seconds or self._seconds_in("MCP_TOOL_TIMEOUT", CALL_SECONDS)
        for last in (False, False, True):
            connection = await self.connected()
            self._was_asked = True
            try:
                async with self.deadlines.limit(seconds):
                    answer = await question(connection)
            except asyncio.CancelledError:
                connection.requests.withdraw()
                raise
            except TimeoutError:
                problem = f'it did not answer in {seconds:g} s. "timeout" in its entry allows more.'
            except Exception as error:
                if not last and await connection.recover(error):
                    continue
                problem = connection.explain(error)
            else:
                self._restarts = 0
                return answer
            break
        self.error = self.log.write(problem)
        self._changed(self)
        raise OmkError(f'MCP server "{self.name}": {self.error}')

    async def connected(self) -> "Connection":
        """Its connection, for which it is started if need be. Raises OmkError."""
        if self.state == "idle":
            self.start()
        elif self.state == "login" or (self.state == "failed" and self._restarts < MAX_RESTARTS):
            self.start(automatic=True)
        while self.state == "connecting":
            await self.settled.wait()
        if self._connection is None:
            why = "it is switched off." if self.state == "off" else self.error
            raise OmkError(f'MCP server "{self.name}" is not running: {why}')
        return self._connection

    async def login(self) -> None:
        """Sign in through the browser. Raises OmkError."""
        remote = await self._transport_for_login()
        async with self.deadlines.asking():
            await remote.login()

    async def logout(self) -> bool:
        """Forget the server's tokens. False if there were none."""
        return await (await self._transport_for_login()).logout()

    def connection_lost(self, connection: "Connection", problem: str) -> None:
        """The connection is of no more use."""
        if connection is self._connection and self._task:
            self._connection = None
            self._task.cancel()
            self._set_state("failed", problem)

    def session_expired(self, connection: "Connection") -> None:
        """The server has forgotten the connection's session, as it may at any time."""
        if connection is self._connection:
            self.start(automatic=True)

    def set_catalogue(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        # What a request makes it offer, it will not offer at its next start.
        if self._remembered and not self._was_asked:
            self._remembered.keep(catalogue)
        self._changed(self)

    def command(self, verb: str, what: str | None = None) -> str:
        """The command for `verb`, as the user would type it in the current mode."""
        start = "omk mcp" if self.ctx.mode in ("print", "json", "library") else "/mcp"
        return f"{start} {verb} {what or self.slug}"

    def _mask_secrets(self) -> None:
        for secret in self.expanded.secrets():
            self.ctx.add_secret(secret)

    async def _transport_for_login(self) -> "HttpTransport":
        if problem := self.start_problem():
            raise OmkError(f'MCP server "{self.name}": {problem}')
        if self.entry.type == "stdio":
            raise OmkError(f'"{self.name}" is a program on this machine, so it has no login.')
        await _import_sdk()
        from .remote import HttpTransport

        self._mask_secrets()
        return self._remote or HttpTransport(self.entry, self.expanded, self.ctx, self.log)

    async def _run(self, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await asyncio.wait([earlier])
        seconds = self.entry.startup_seconds or self._seconds_in("MCP_TIMEOUT", STARTUP_SECONDS)
        expanded = self.expanded
        program = None
        connection = None
        try:
            async with AsyncExitStack() as stack:
                if self.entry.type == "stdio":
                    from .stdio import StdioProcess

                    program = StdioProcess(expanded, self.ctx.cwd, self.log.write)
                    await stack.enter_async_context(program)
                await _import_sdk()
                from .connection import Connection
                from .remote import HttpTransport

                transport = program or HttpTransport(self.entry, self.expanded, self.ctx, self.log)
                self._remote = transport if isinstance(transport, HttpTransport) else None
                connection = Connection(self, transport)
                async with asyncio.timeout(seconds) as limit, connection.open():
                    limit.reschedule(None)
                    self._connection = connection
                    self._set_state("ready")
                    await connection.follow()
        except Exception as error:
            if self._task is not asyncio.current_task():
                return
            self._connection = None
            if isinstance(error, TimeoutError):
                advice = '"startup_timeout_sec" in its entry allows more'
                self._set_state("failed", f"it did not answer in {seconds:g} s; {advice}.")
            elif connection:
                login = connection.needs_login(error)
                self._set_state("login" if login else "failed", connection.explain(error))
            else:
                self._set_state("failed", str(error))

    def _set_state(self, state: State, problem: str | None = None) -> None:
        self.state = state
        line = self.log.write(problem or state)
        if problem:
            self.error = line
            if self._remembered:  # so that the next start tries it, and reports it
                self._remembered.forget()
        if state == "connecting":
            self.settled.clear()
        self._changed(self)
        if state != "connecting":
            self.settled.set()


async def _import_sdk() -> None:
    """In a thread: it takes about a second, during which the user may be typing."""
    await in_thread(importlib.import_module, ".connection", __package__)
