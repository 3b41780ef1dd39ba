"""One omk of `tests.stress.undo`: a forked process that does as it is told, and can be killed."""

import asyncio
import contextlib
import os
import signal
import sys
import traceback
from multiprocessing import Pipe

from omk import create_session
from omk.api import UI, OmkError, ToolCall, UserMessage, in_thread, text_of
from omk.system import process

_FILE_EVENTS = {"open", "os.rename", "os.remove", "os.mkdir", "os.utime", "subprocess.Popen"}


class Killed(Exception):
    pass


class Omk:
    """Its session outlives it. The next order after a kill starts it again."""

    def __init__(self, project, session):
        self._project, self._session = project, session
        self._pid = self._pipe = None

    def ask(self, *order):
        if self._pid is None:
            self._pipe, far = Pipe()
            if (pid := os.fork()) == 0:
                _live(far, self._project, self._session)
            self._pid = pid
            far.close()
        try:
            self._pipe.send(order)
            if not self._pipe.poll(120):
                raise TimeoutError(f"no answer to {order}")
            return self._pipe.recv()
        except (EOFError, ConnectionError):
            if self.kill() != -signal.SIGKILL:
                raise RuntimeError("omk crashed") from None
            raise Killed from None

    def kill(self):
        if self._pid is None:
            return None
        os.kill(self._pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        self._pipe.close()
        self._pid = None
        return status


class _Headless(UI):
    def __init__(self):
        self.errors = []

    def notify(self, message, level="info"):
        if level == "error":
            self.errors.append(message)


def _live(pipe, project, session):
    try:
        asyncio.run(_serve(pipe, project, session))
    except BaseException:
        traceback.print_exc()
    os._exit(1)


async def _serve(pipe, project, file):
    fuse, ui = [0], _Headless()

    def burn(event, _):
        """The kill comes just before some touch of the disk, however deep inside a step."""
        if fuse[0] and event in _FILE_EVENTS:
            fuse[0] -= 1
            if not fuse[0]:
                for group in list(process._leaders):  # as the janitor does, a moment later
                    with contextlib.suppress(OSError):
                        os.killpg(group, signal.SIGKILL)
                os.kill(os.getpid(), signal.SIGKILL)

    async def pause(*news):
        pipe.send(news)
        return await in_thread(pipe.recv)

    async def model(request, endpoint):
        _, call = await pause("thinking")
        yield ToolCall(os.urandom(4).hex(), *call) if call else "done"

    def activate(omk):
        omk.provider("puppet", {"models": [{"id": "puppet"}]}, model)

        @omk.on("tool_result")
        async def still_running(event, ctx):
            await pause("running")

    session = await create_session(
        cwd=project,
        session=file,
        model="puppet/puppet",
        extensions=[activate],
        discover=False,
        ui=ui,
    )
    sys.addaudithook(burn)
    order = pipe.recv()
    while True:
        verb, text, fuse[0] = order
        error = None
        try:
            if verb != "look":
                await (session.prompt if verb == "run" else session.submit)(text)
        except OmkError as refusal:
            error = str(refusal)
        fuse[0] = 0
        said = (x for x in session.tree.context() if isinstance(x, UserMessage))
        order = await pause("idle", [text_of(x.content) for x in said], error, ui.errors)
