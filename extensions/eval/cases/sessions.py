"""Finds the verified run of a saved session."""

from pathlib import Path
from typing import NamedTuple

from omk.api import (
    Archive,
    Context,
    CustomMessage,
    Message,
    OmkError,
    SessionSummary,
    UserMessage,
    agent_dir,
    listed,
    one_line,
    text_of,
)
from omk.api.services.verify import Check, Verdict

from .hiding import session_folder

_MAX_NAMED = 5


class VerifiedRun(NamedTuple):
    """The last run of a session that was verified."""

    session: SessionSummary
    prompt: str
    checks: list[Check]
    before: str
    solution: str
    has_context: bool
    """The model also had earlier messages or images, which a case does not keep."""


def find_run(name: str, ctx: Context) -> VerifiedRun:
    """`name` is `last`, a session's file, or the start of its id. It blocks."""
    archive, session = _find_session(name, ctx)
    messages = archive.branch(session)
    verdicts = {at: verdict for at, x in enumerate(messages) if (verdict := _verdict_in(x))}
    verified = [at for at, verdict in verdicts.items() if verdict.verified and verdict.snapshot]
    if not verified:
        raise OmkError(
            f'The session {session.id} ("{one_line(session.title)}") has no verified run. A case '
            'needs one, such as that of omk -p --until "pytest -q" "fix the importer".'
        )
    end = next((at for at in reversed(verified) if verdicts[at].changes), verified[-1])
    verdict = verdicts[end]
    asked = [x for x in messages[:end] if isinstance(x, UserMessage)]
    if verdict.loop in ("verify", "land"):  # these judge all that the conversation has done
        prompts = [text_of(x.content) for x in asked]
    else:  # a run that was not verified hands its files on to the next
        prompts = [x.goal for at, x in verdicts.items() if at <= end and x.base == verdict.base]
    prompts = list(dict.fromkeys(filter(str.strip, prompts)))
    has_images = any(not isinstance(x.content, str) and len(x.content) > 1 for x in asked)
    assert verdict.snapshot is not None
    return VerifiedRun(
        session,
        "\n\n".join(prompts),
        list(dict.fromkeys(Check(x.name, x.command) for x in verdict.evidence)),
        verdict.base,
        verdict.snapshot,
        has_context=has_images or len(asked) > len(prompts),
    )


def _verdict_in(message: Message) -> Verdict | None:
    is_verdict = isinstance(message, CustomMessage) and message.custom_type == "omk.verdict"
    return Verdict.from_details(getattr(message, "details", None)) if is_verdict else None


def _find_session(name: str, ctx: Context) -> tuple[Archive, SessionSummary]:
    root = agent_dir() / "sessions"
    if name.endswith(".jsonl"):
        file = (ctx.cwd / Path(name).expanduser()).resolve()
        archive = Archive(ctx.cwd, root, file.parent)
        found = [x for x in archive.sessions() if x.path == file]
    else:
        archive = Archive(ctx.cwd, root, session_folder(ctx))
        if name == "last":
            if latest := next(archive.sessions(), None):
                return archive, latest
            raise OmkError("This project has no saved session yet.")
        found = list(archive.sessions(name))
    if not found:
        raise OmkError(f'No session of this project matches "{name}". See omk session list.')
    if len(found) > 1:
        ids = listed((x.id for x in found), _MAX_NAMED)
        raise OmkError(f'"{name}" is the start of several sessions\' ids: {ids}.')
    return archive, found[0]
