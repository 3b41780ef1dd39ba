"""`--output-schema`: print mode's answer as JSON that fits a schema."""

import json
from collections.abc import Awaitable, Callable
from pathlib import Path

from omk.ai.messages import CustomMessage, Text, UserMessage
from omk.api.schema import InvalidAnswer, SchemaValidator
from omk.config.files.jsonfile import read_json
from omk.errors import OmkError, UsageError
from omk.runtime.session import Session


def read_schema(name: str) -> SchemaValidator:
    """Raises UsageError, so that nothing is spent on a run whose answer could not be checked."""
    path = Path(name).expanduser()
    try:
        if not name or not path.exists():
            raise OmkError(f'There is no file "{name[:200]}". Save the schema in one.')
        if not (schema := read_json(path)):
            raise OmkError(f"{name} holds no schema.")
        validator = SchemaValidator(schema)
        validator.require_effect()
        return validator
    except (OmkError, OSError) as error:
        raise UsageError(f"--output-schema: {error}") from None


async def fitting_answer(
    session: Session, validator: SchemaValidator, send: Callable[[], Awaitable[str]]
) -> str:
    """`send` sends the user's prompt and gives its answer. Raises OmkError if that never fits."""
    ending = session.workspace.ending
    sent = False
    first = ""
    has_failed = False

    async def ask(text: str) -> str:
        nonlocal sent, first, has_failed
        if has_failed:
            raise _NothingToRepair
        if sent:
            answer = await session.answer(session.send(UserMessage([Text(text)])))
        else:
            # Not added to the prompt, which may be a command or a template with its arguments.
            await session.ctx.note(CustomMessage("omk.schema", text.strip(), display=False))
            sent = True
            answer = first = await send()
            has_failed = bool(ending.exit_code) and not ending.answer_is_result
        return session.workspace.secrets.text(answer)  # it is the masked text that must fit

    try:
        return json.dumps(await validator.ask(ask, ""), ensure_ascii=False)
    except _NothingToRepair:
        if first:
            session.ui.notify(first)  # on stderr, since it may be all that says what went wrong
        return ""
    except InvalidAnswer as error:
        raise OmkError(
            f"The answer does not fit the schema, even after repairs.\n{error}"
        ) from None


class _NothingToRepair(Exception):
    """The job has failed, so a repair could only invent an answer."""
