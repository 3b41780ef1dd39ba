"""What a script can ask of omk besides a node. Each public method is one of `wf`'s."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from omk.api import (
    AssistantMessage,
    Choice,
    Context,
    Document,
    Effects,
    Message,
    OmkError,
    Picker,
    ShellResult,
    ToolResultMessage,
    resolve_path,
    short_path,
    text_of,
    write_safely,
)
from omk.api.artifacts import save_artifact
from omk.api.calls import as_call, as_command

from . import library
from .journal import Journal, digest
from .resume import ResumeCache
from .services import Services
from .verdicts import MergeRefused, RunVerdicts
from .work import IsolatedWork

_MAX_CONVERSATION_LENGTH = 120_000
_MAX_OUTPUT_BYTES = 4 * 1024 * 1024
_OWN_ANSWER = "Something else…"


class Steps:
    """Carries out the calls of a script that are not nodes."""

    def __init__(
        self,
        services: Services,
        ctx: Context,
        journal: Journal,
        cache: ResumeCache,
        work: IsolatedWork,
        verdicts: RunVerdicts,
    ) -> None:
        self._services = services
        self._ctx = ctx
        self._journal = journal
        self._cache = cache
        self._work = work
        self._verdicts = verdicts
        self._asking = asyncio.Lock()

    async def find(self, name: str) -> str:
        return str(library.find(name, self._ctx))

    async def shell(self, command: str, timeout: float, isolated: bool, once: bool) -> Any:
        ctx = self._ctx

        async def run() -> ShellResult:
            if not isolated:
                return await ctx.run_shell(command, timeout=timeout)
            copies = self._services.copies
            async with copies.prepare(await copies.current(ctx), ctx, ignored_files=True) as copy:
                return await copy.run(command, ctx, timeout=timeout)

        async def outcome() -> dict[str, Any]:
            done = await as_command(ctx, command, run)
            await self._cache.note_files()
            ok = done.exit_code == 0 and not done.timed_out
            return {"command": command, "ok": ok, "output": _whole_output(done)}

        return await (self._once(["shell", command], outcome) if once else outcome())

    async def check(self) -> list[dict[str, Any]]:
        verify = self._services.verify
        results = await verify.run_checks(verify.checks(self._ctx), self._ctx)
        await self._cache.note_files()
        return [{"command": x.command, "ok": x.passed, "output": x.output} for x in results]

    async def is_test(self, path: str) -> bool:
        root = await self._services.snapshots.root()
        name = os.path.relpath(resolve_path(path, self._ctx.cwd.resolve()), root)
        return self._services.verify.is_test(name)

    async def verdict(self, commands: list[str], ask: bool) -> dict[str, Any]:
        verdict = await self._verdicts.judge(commands, ask)
        await self._cache.note_files()
        return {
            "ok": verdict.verified,
            "summary": verdict.summary,
            "feedback": self._verdicts.feedback(verdict),
            "signature": verdict.signature,
            "details": verdict.details(),
        }

    async def combine(self, first: str, second: str) -> dict[str, Any] | None:
        both = await self._work.combine(first, second)
        return both.for_script() if both else None

    async def apply(self, patch_file: str, check: bool, ask: bool) -> dict[str, str] | None:
        """None once it is applied. Otherwise, why it was not."""
        refusal = None

        async def merge() -> bool | None:
            nonlocal refusal
            try:
                trial_check = partial(self._verdicts.check_merge, ask=ask) if check else None
                await self._work.apply(patch_file, trial_check)
            except OmkError as error:
                refusal = {"problem": str(error)}
                if isinstance(error, MergeRefused):
                    refusal["feedback"] = self._verdicts.feedback(error.verdict)
                    refusal["failure"] = error.verdict.failure or ""
                self._journal.add("log", msg=f"{error} The patch is {short_path(patch_file)}")
                return None
            finally:
                await self._cache.note_files()
            return True

        await self._once(["apply", patch_file], merge, await self._work.paths(patch_file))
        return refusal

    async def write(self, path: str, text: str) -> None:
        target = resolve_path(path, self._ctx.cwd)
        added = "".join(f"+{line}\n" for line in text.splitlines())
        diff = f"--- /dev/null\n+++ b/{path}\n@@ -0,0 +1,{len(text.splitlines())} @@\n{added}"

        async def write_file() -> None:
            try:
                write_safely(target, self._ctx.unmask(text, target))
            except OSError as error:
                raise OmkError(f"Cannot write {path}: {error.strerror}.") from None

        effects = Effects(writes=[target], diff=lambda: diff)
        await as_call(self._ctx, "write", {"path": path, "content": text}, effects, write_file)
        await self._cache.note_files()

    async def save(self, title: str, text: str) -> str:
        async def save_plan() -> str:
            return str(save_artifact("plans", title, text, self._ctx))

        return str(await self._once(["save", title, text], save_plan))

    async def ask(self, question: str, options: list[str], free_text: bool) -> str | None:
        ui = self._ctx.ui
        choices = [Choice(str(option), str(option)) for option in options]
        if free_text:
            choices.append(Choice(_OWN_ANSWER, _OWN_ANSWER))
        picker = Picker(
            title="A question", choices=lambda: choices, message=Document(question), question=True
        )

        async def ask_user() -> str | None:
            async with self._asking:
                if ui.interactive:
                    await self._ctx.publish("user:question", question)
                answer = await ui.pick(picker) if options else _OWN_ANSWER
                return await ui.input(question) if answer == _OWN_ANSWER else answer

        answer: str | None = await self._once(["ask", question, options], ask_user)
        return answer

    async def compare_page(self, page: str, reference: str, width: int | None) -> dict[str, Any]:
        screenshots = self._services.screenshots
        if not screenshots:
            raise OmkError("No page can be drawn: the screenshot extension did not load.")
        found = await screenshots.compare(page, reference, self._ctx, width=width)
        return asdict(found) | {
            "screenshot": str(found.screenshot),
            "reference": str(found.reference),
        }

    async def pull_request(self, number: int) -> dict[str, Any]:
        pull_requests = self._services.pull_requests
        if not pull_requests:
            raise OmkError("No pull request can be fetched: the landing extension did not load.")
        return asdict(await pull_requests.fetch(number, self._ctx))

    async def conversation(self) -> str:
        messages = self._ctx.session.context()
        text = "\n\n".join(line for message in messages for line in _transcript_lines(message))
        return self._ctx.mask(text)[-_MAX_CONVERSATION_LENGTH:]

    async def _once(
        self, what: list[Any], job: Callable[[], Awaitable[Any]], used: list[Path] | None = None
    ) -> Any:
        """A resumed run does not repeat the job, unless it gave None or `used` has changed."""
        key = digest(what)
        earlier = await self._cache.recall(key)
        result = earlier.get("result") if earlier else await job()
        if result is not None:
            names = self._cache.names(used or []) or None
            self._journal.add("step", what=what[0], ok=True, key=key, result=result, used=names)
        return result


def _whole_output(done: ShellResult) -> str:
    """A script reads a listing line by line, so it must not lose the middle as a model would."""
    if not (done.truncated and done.full_output_path):
        return done.output
    with suppress(OSError):
        path = Path(done.full_output_path)
        if path.stat().st_size <= _MAX_OUTPUT_BYTES:
            return path.read_text("utf-8", "replace")
    return done.output


def _transcript_lines(message: Message) -> Iterator[str]:
    text = text_of(getattr(message, "content", getattr(message, "summary", ""))).strip()
    if isinstance(message, ToolResultMessage):
        yield f"[{'failed' if message.is_error else 'result'}] {text[:500]}"
    elif text:
        yield f"[{'assistant' if isinstance(message, AssistantMessage) else 'user'}] {text}"
    if isinstance(message, AssistantMessage):
        yield from (f"[call] {x.name} {str(x.arguments)[:500]}" for x in message.tool_calls)
