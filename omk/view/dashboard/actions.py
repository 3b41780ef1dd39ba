"""What the dashboard can do to sessions. Each action returns a few words on what it has done."""

import asyncio
import contextlib
import os
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import NamedTuple, ParamSpec, TypeVar

from omk.config import trust
from omk.config.settings.store import SettingsStore
from omk.errors import OmkError
from omk.live import client
from omk.live.attaching import Attachment
from omk.live.protocol import Answer
from omk.live.records import LiveSession, Question
from omk.system.git import Git
from omk.system.repository import repository_root
from omk.system.threads import in_thread
from omk.view.dashboard.board import name_of
from omk.view.terminal.lending import borrowing
from omk.view.terminal.modes import everything_off

P = ParamSpec("P")
T = TypeVar("T")
LendTerminal = Callable[[], AbstractAsyncContextManager[object]]
_NAME_WORDS = 3
_FILLERS = {"a", "an", "the", "to", "in", "of", "for", "and", "please"}


async def attach(session: LiveSession, lend: LendTerminal, command: str | None = None) -> str:
    """Give the session this terminal until the user detaches from it."""
    attachment = await in_thread(Attachment, session)
    async with lend():
        with attachment.signals(), borrowing(attachment.leave):
            try:
                released = await in_thread(attachment.run, everything_off(), command, False)
            finally:
                attachment.leave()
    return released.message


class NewTask(NamedTuple):
    """A task to start. `approved` trusts its project for this task alone."""

    text: str
    folder: Path
    in_worktree: bool
    approved: bool = False


async def start(task: NewTask) -> client.Started:
    """With the project's checks if it has any, and where git allows in a worktree of its own."""
    folder = task.folder
    arguments = ["--approve"] if task.approved else []
    if _has_checks(task):
        arguments.append("--verify")
    name = worktree_name(task.text) if task.in_worktree and repository_root(folder) else None
    if name:
        arguments += ["--worktree", name]
    try:
        return await _deliver(client.start, [*arguments, "--", task.text], folder)
    except OmkError:
        if name:
            await _remove_if_unused(f"omk/{name}", Git(folder))
        raise


async def _remove_if_unused(branch: str, git: Git) -> None:
    """Nothing is forced, so git keeps a worktree or a branch that holds any work."""
    with contextlib.suppress(OmkError):
        ref = f"refs/heads/{branch}"
        if worktree := await git.text("for-each-ref", "--format=%(worktreepath)", ref):
            await git.output("worktree", "remove", worktree)
            await git.output("branch", "-d", branch)


def _has_checks(task: NewTask) -> bool:
    store = SettingsStore(task.folder, task.approved)
    if not task.approved:
        store.trust(trust.trusted_folders(store.paths, store.current.default_project_trust))
    return bool(store.section("checks", object))


def worktree_name(task: str) -> str:
    """Never one that exists, since `--worktree` would go on in that."""
    words = [word for word in re.findall(r"[a-z0-9]+", task.lower()) if word not in _FILLERS]
    return "-".join([*(word[:16] for word in words[:_NAME_WORDS] or ["task"]), os.urandom(2).hex()])


async def answer(session: LiveSession, question: Question, text: str) -> str:
    await _deliver(client.request, session.id, Answer(question.id, text))
    return f"Answered {name_of(session)}."


async def reply(session: LiveSession, text: str) -> str:
    await _deliver(client.send, session, text)
    return f"Sent to {name_of(session)}."


async def land(session: LiveSession, *, remove: bool) -> str:
    """The session does it, so a conflict or a failed check goes to its own model."""
    if not session.is_in_worktree:
        raise OmkError("It works in the main checkout, so there is nothing to land. Use /commit.")
    if session.state in ("working", "waiting"):
        raise OmkError(f"{name_of(session)} is still at work. Wait until it has finished.")
    await _deliver(client.send, session, "/land --yes --remove" if remove else "/land --yes")
    if remove:
        return f"Once {name_of(session)} has landed, it ends and its worktree is removed."
    return f"Asked {name_of(session)} to land. Its row shows how that goes."


async def stop(session: LiveSession) -> str:
    await _deliver(client.stop, session)
    return f"{'Stopped' if session.pid else 'Took off the list:'} {name_of(session)}."


async def _deliver(call: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Unlike `in_thread`, omk waits for it as it exits, so closing the dashboard loses nothing."""
    loop = asyncio.get_running_loop()
    return await asyncio.shield(loop.run_in_executor(None, partial(call, *args, **kwargs)))
