"""Print and JSON mode: send the prompts, write the answer or the events, and end."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from omk.agent.events import Event, ToolExecutionEnd, ToolExecutionStart
from omk.ai.messages import Image, text_of
from omk.api.events import AutoRetryStart, CompactionEnd, CompactionStart, InputSource
from omk.errors import OmkError
from omk.modes.stdio import Output
from omk.runtime.session import Session
from omk.system.text import one_line, plural, printable, short_time
from omk.system.wording import listed

if TYPE_CHECKING:
    from omk.api.schema import SchemaValidator

_PROGRESS_WIDTH = 100
_LONG_WAIT_MS = 10_000
_MAX_NAMED_CALLS = 3


async def run_print(
    session: Session,
    prompts: Sequence[str],
    images: Sequence[Image],
    output: Output,
    *,
    piped: bool,
    progress: bool,
    terminal: bool,
    schema: "SchemaValidator | None" = None,
) -> None:
    """`terminal` says that the answer goes to one, which must not get the model's escapes."""
    session.subscribe(lambda event: _warn(session, event, progress=progress))
    if progress:
        session.subscribe(_show_progress)
    await session.start()
    answer = await _send(session, prompts, images, piped, schema)
    if answer:
        text = session.workspace.secrets.text(printable(answer) if terminal else answer)
        output.write(text.encode(errors="replace") + b"\n")


async def run_json(
    session: Session,
    prompts: Sequence[str],
    images: Sequence[Image],
    output: Output,
    *,
    piped: bool,
) -> None:
    from omk.modes.records import EventWriter

    output.write(session.tree.raw() + b"\n")
    session.subscribe(EventWriter(session, output))
    await session.start()
    await _send(session, prompts, images, piped)


async def _send(
    session: Session,
    prompts: Sequence[str],
    images: Sequence[Image],
    piped: bool,
    schema: "SchemaValidator | None" = None,
) -> str:
    """The last prompt's answer."""

    async def send(number: int) -> str:
        source: InputSource = "piped" if piped and not number else "interactive"
        session.workspace.ending.answer = None
        session.workspace.ending.answer_is_result = False
        sending = session.submit(prompts[number], () if number else images, None, source)
        answer = await session.answer(sending)
        return session.workspace.ending.answer or answer

    await session.wait()  # an extension may have begun a run of its own
    last = len(prompts) - 1
    for number in range(last):
        await send(number)

    async def finish() -> str:
        answer = await send(last)
        _fail_if_refused(session)
        return answer

    if schema is None:
        return await finish()
    from omk.modes.output_schema import fitting_answer

    return await fitting_answer(session, schema, finish)


def _fail_if_refused(session: Session) -> None:
    """The model answers politely either way, so only the exit code can tell a script."""
    ending = session.workspace.ending
    if ending.refusals and not ending.exit_code:
        ending.exit_code = OmkError.exit_code
        session.ui.notify(
            f"{plural(len(ending.refusals), 'call')} needed your approval and did not run: "
            f"{listed(dict.fromkeys(ending.refusals), _MAX_NAMED_CALLS)}. To go without such "
            "calls and exit with 0, pass --permission-mode dontAsk, or deny them by a rule.",
            "error",
        )


def _warn(session: Session, event: Event, *, progress: bool) -> None:
    if isinstance(event, CompactionEnd) and event.error_message:
        session.ui.notify(f"Could not compact: {event.error_message}", "warning")
    # Minutes of silence would look like a hang.
    elif isinstance(event, AutoRetryStart) and not progress and _is_long(event):
        session.ui.notify(_retry_line(event), "warning")


def _is_long(retry: AutoRetryStart) -> bool:
    return retry.for_limit or retry.delay_ms >= _LONG_WAIT_MS


def _retry_line(retry: AutoRetryStart) -> str:
    wait = f"{retry.label} in {short_time(retry.delay_ms / 1000)}"
    if retry.gives_up_in_ms is not None:
        wait += f", giving up in {short_time(retry.gives_up_in_ms / 1000)}"
    return f"{wait}: {retry.error_message}"


def _show_progress(event: Event) -> None:
    if isinstance(event, ToolExecutionStart):
        subject = next((value for value in event.args.values() if isinstance(value, str)), "")
        line = f"· {event.tool_name} {event.args.get('path') or subject[:500]}"
    elif isinstance(event, ToolExecutionEnd) and event.is_error:
        last = text_of(event.result.content).strip().rpartition("\n")[2]
        line = f"✗ {event.tool_name}: {last[:500]}"
    elif isinstance(event, AutoRetryStart):
        line = f"· {_retry_line(event)}"
    elif isinstance(event, CompactionStart):
        line = "· compacting the context"
    else:
        return
    print(one_line(line)[:_PROGRESS_WIDTH], file=sys.stderr, flush=True)
