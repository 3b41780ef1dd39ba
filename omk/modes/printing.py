"""Print and JSON mode: send the prompts, write the answer or the events, and end."""

import sys
from collections.abc import Sequence

from omk.agent.events import Event, MessageEnd, ToolExecutionEnd, ToolExecutionStart
from omk.ai.messages import AssistantMessage, Image, text_of
from omk.api.events import AutoRetryStart, CompactionEnd, CompactionStart, InputSource
from omk.modes.stdio import Output
from omk.runtime.session import Session
from omk.system.text import one_line, printable, short_time

_PROGRESS_WIDTH = 100


async def run_print(
    session: Session,
    prompts: Sequence[str],
    images: Sequence[Image],
    output: Output,
    *,
    piped: bool,
    progress: bool,
    terminal: bool,
) -> None:
    """`terminal` says that the answer goes to one, which must not get the model's escapes."""
    session.subscribe(lambda event: _warn(session, event))
    if progress:
        session.subscribe(_show_progress)
    await session.start()
    answer = await _send(session, prompts, images, piped)
    if answer:
        text = printable(answer) if terminal else answer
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
    session: Session, prompts: Sequence[str], images: Sequence[Image], piped: bool
) -> str:
    await session.wait()  # an extension may have begun a run of its own
    answer = ""
    for number, prompt in enumerate(prompts):
        source: InputSource = "piped" if piped and not number else "interactive"
        session.given_answer = None
        answer = await session.answer(
            session.submit(prompt, () if number else images, None, source)
        )
    return session.given_answer or answer


def _warn(session: Session, event: Event) -> None:
    if isinstance(event, CompactionEnd) and event.error_message:
        session.ui.notify(f"Could not compact: {event.error_message}", "warning")
    if not (isinstance(event, MessageEnd) and isinstance(reply := event.message, AssistantMessage)):
        return
    if reply.stop_reason == "length" and not reply.tool_calls:
        session.ui.notify("The answer was cut off at the model's output limit.", "warning")
    elif not (reply.failed or reply.tool_calls or text_of(reply.content).strip()):
        session.ui.notify("The model's reply has no text.", "warning")


def _show_progress(event: Event) -> None:
    if isinstance(event, ToolExecutionStart):
        subject = next((value for value in event.args.values() if isinstance(value, str)), "")
        line = f"· {event.tool_name} {event.args.get('path') or subject[:500]}"
    elif isinstance(event, ToolExecutionEnd) and event.is_error:
        last = text_of(event.result.content).strip().rpartition("\n")[2]
        line = f"✗ {event.tool_name}: {last[:500]}"
    elif isinstance(event, AutoRetryStart):
        wait = short_time(event.delay_ms / 1000)
        line = f"· retry {event.attempt} of {event.max_attempts} in {wait}: {event.error_message}"
    elif isinstance(event, CompactionStart):
        line = "· compacting the context"
    else:
        return
    print(one_line(line)[:_PROGRESS_WIDTH], file=sys.stderr, flush=True)
