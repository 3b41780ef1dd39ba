"""Reads a session of Claude Code.

Its rows form a tree by `parentUuid`, in which a rewind is a branch. Each block of a reply has a row
of its own, and the results of parallel calls hang from different ones. Here they become one step.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from omk.ai.messages import (
    AssistantMessage,
    BashExecutionMessage,
    CompactionSummaryMessage,
    Content,
    Image,
    Text,
    Thinking,
    ToolCall,
    UserMessage,
    text_of,
)
from omk.cli.importing.sessions.transcript import (
    Json,
    Step,
    Transcript,
    between_tags,
    failed_command,
    hidden_note,
    object_at,
    objects_at,
    read_rows,
    text_at,
    time_of,
)

_TITLES = {"summary": "summary", "ai-title": "aiTitle", "custom-title": "customTitle"}
"""The rows that name a session, with their field. The last kind wins."""
_OWN_REMARKS = ("<local-command-caveat>", "Caveat: The messages below", "[Image: source:")
_COMMAND_OUTPUT = ("<local-command-stdout>", "<local-command-stderr>")
_LINE_NUMBER = re.compile(r"^ {0,8}\d{1,9}[\t→]", re.MULTILINE)


def read_session(path: Path, older_sub_agents: Iterable[Path] = ()) -> Transcript:
    """The session with its sub-agents. Older releases kept those beside it. Raises OmkError."""
    reader = _Reader(path.stem)
    session = reader.transcript
    side_chains: dict[str, _Reader] = {}  # by the uuid of each of their rows
    for _, row in read_rows(path, session.left_out):
        if row.get("isSidechain") is not True:
            reader.take(row)
        elif uuid := text_at(row, "uuid"):
            if not (side := side_chains.get(text_at(row, "parentUuid"))):
                side = _Reader(uuid)
                session.sub_agents.append(side.transcript)
            side_chains[uuid] = side
            side.take(row)
    folder = path.with_suffix("")
    for file in [*sorted(folder.glob("subagents/**/agent-*.jsonl")), *older_sub_agents]:
        side = _Reader(file.stem)
        for _, row in read_rows(file, side.transcript.left_out):
            side.take(row)
        session.sub_agents.append(side.transcript)
    session.saved_outputs = sorted(folder.glob("tool-results/*.txt"))
    return session


class _Reader:
    """The builder of one chain's transcript, row by row."""

    def __init__(self, id: str) -> None:
        self.transcript = Transcript(id, "anthropic")
        self._places: dict[str, Step | None] = {}
        """For each row, the step under which its children go."""
        self._replies: dict[str, Step] = {}
        self._ends: dict[Step, Step] = {}
        """For a reply, the last of the notes that came between its results."""
        self._note_owners: dict[Step, Step] = {}
        self._commands: set[Step] = set()
        self._boundary: Json = {}
        self._titles: dict[str, str] = {}

    def take(self, row: Json) -> None:
        kind = text_at(row, "type")
        uuid = text_at(row, "uuid")
        transcript = self.transcript
        if kind in _TITLES:
            self._titles[kind] = text_at(row, _TITLES[kind])
            transcript.title = next(filter(None, map(self._titles.get, reversed(_TITLES))), None)
        elif kind == "last-prompt":
            transcript.leaf = self._places.get(text_at(row, "leafUuid"), transcript.leaf)
        elif uuid and uuid not in self._places:
            self._places[uuid] = place = self._convert(kind, row, self._parent_of(row))
            if kind in ("user", "assistant"):
                transcript.leaf = place

    def _parent_of(self, row: Json) -> Step | None:
        """A row whose parent is lost follows the latest message."""
        parent = text_at(row, "parentUuid") or text_at(row, "logicalParentUuid")
        if not parent and row.get("subtype") != "compact_boundary":
            return None
        return self._places.get(parent, self.transcript.leaf)

    def _convert(self, kind: str, row: Json, parent: Step | None) -> Step | None:
        if kind == "assistant":
            return self._reply(row, parent)
        if kind == "user":
            return self._user_row(row, parent)
        if kind == "attachment":
            return self._attachment(row, parent)
        if object_at(row, "message"):
            self.transcript.skip_unknown(kind)
        elif row.get("subtype") == "compact_boundary":
            self._boundary = object_at(row, "compactMetadata")
        elif text_at(row, "content").startswith(_COMMAND_OUTPUT):
            self._drop_command(parent)
        return parent

    def _reply(self, row: Json, parent: Step | None) -> Step | None:
        transcript = self.transcript
        message = object_at(row, "message")
        if row.get("isApiErrorMessage"):
            error = text_of(self._content(message))
            failure = transcript.new_reply(time_of(row), "error", error)
            return transcript.add(row["uuid"], parent, failure)
        if message.get("model") == "<synthetic>":  # a filler, such as "No response requested."
            return parent
        transcript.model = text_at(message, "model") or transcript.model
        id = text_at(message, "id")
        step = self._replies.get(id)
        # Some gateways give every reply the same id, so it must also follow that reply's blocks.
        if step is None or parent is not self._end_of(step) or self._is_answered(step, id, row):
            step = transcript.add(row["uuid"], parent, transcript.new_reply(time_of(row)))
            self._replies[id] = step
        reply = step.messages[0]
        assert isinstance(reply, AssistantMessage)
        for block in _blocks(message):
            self._add_block(step, reply, block)
        if row.get("isAbortedMidStream") and not reply.tool_calls:
            reply.stop_reason = "aborted"
        elif message.get("stop_reason") == "max_tokens" and not reply.tool_calls:
            reply.stop_reason = "length"
        return self._end_of(step)

    def _is_answered(self, step: Step, id: str, row: Json) -> bool:
        """Whether a reply has ended. A call can get its result while later ones still stream."""
        return len(step.messages) > 1 and (not id or row.get("apiBlockIndex") == 0)

    def _add_block(self, step: Step, reply: AssistantMessage, block: Json) -> None:
        match block:
            case {"type": "text", "text": str(text)}:
                reply.content.append(Text(text))
            case {"type": "thinking" | "redacted_thinking"}:
                # Signatures are dropped: they hold only under Claude Code's own system prompt.
                if thought := text_at(block, "thinking"):
                    reply.content.append(Thinking(thought))
            case {"type": "tool_use", "id": str(id), "name": str(name)}:
                self.transcript.add_call(step, ToolCall(id, name, object_at(block, "input")))
            case _:
                reply.content.append(self.transcript.placeholder(block.get("type")))

    def _user_row(self, row: Json, parent: Step | None) -> Step | None:
        others = []
        for block in _blocks(object_at(row, "message")):
            if block.get("type") != "tool_result":
                others.append(block)
            elif found := self.transcript.open_call(text_at(block, "tool_use_id")):
                self._add_result(found[1], block, row)
                parent = self._end_of(found[0])
        content = self._content({"content": others})
        if not content:
            return parent
        if row.get("isCompactSummary"):
            return self._compaction(row, parent, text_of(content))
        return self._user_text(row, parent, content)

    def _user_text(self, row: Json, parent: Step | None, content: list[Content]) -> Step | None:
        transcript = self.transcript
        time = time_of(row)
        text = text_of(content).strip()
        last = parent.messages[-1] if parent and parent.messages else None
        if text.startswith(_OWN_REMARKS) and row.get("isMeta"):
            return parent
        if text.startswith(_COMMAND_OUTPUT):
            self._drop_command(parent)
            return parent
        if row.get("isMeta") or text.startswith("<task-notification>"):
            return self._note(row, parent, content)
        if text.startswith("[Request interrupted by user") and text.endswith("]"):
            if isinstance(last, AssistantMessage) and last.failed:
                return parent
            return transcript.add(row["uuid"], parent, transcript.new_reply(time, "aborted"))
        if text.startswith("<bash-input>"):
            run = BashExecutionMessage(between_tags(text, "bash-input") or "", "", timestamp=time)
            return transcript.add(row["uuid"], parent, run)
        if text.startswith("<bash-stdout>") and isinstance(last, BashExecutionMessage):
            streams = (between_tags(text, tag) for tag in ("bash-stdout", "bash-stderr"))
            last.output = "\n".join(filter(None, streams))
            return parent
        name = between_tags(text, "command-name") if text.startswith("<command-") else None
        if name:
            content = [Text(f"{name} {between_tags(text, 'command-args') or ''}".strip())]
        step = transcript.add(row["uuid"], parent, UserMessage(content, timestamp=time))
        if name:
            self._commands.add(step)
        return step

    def _drop_command(self, step: Step | None) -> None:
        """A command with local output, such as /model, was never a prompt."""
        if step in self._commands:
            assert step is not None
            step.messages.clear()

    def _attachment(self, row: Json, parent: Step | None) -> Step | None:
        """Most are Claude Code's reminders about its own tools, which would mislead in omk."""
        match attachment := object_at(row, "attachment"):
            case {"type": "queued_command"}:
                content = self._content({"content": attachment.get("prompt")})
                if attachment.get("commandMode", "prompt") != "prompt":
                    return self._note(row, parent, content)
                prompt = UserMessage(content, timestamp=time_of(row))
                return self.transcript.add(row["uuid"], parent, prompt)
            case {"type": "file", "filename": str(name), "content": {"file": {"content": str(x)}}}:
                return self._note(row, parent, [Text(f'<file name="{name}">\n{x}\n</file>')])
        return parent

    def _note(self, row: Json, parent: Step | None, content: list[Content]) -> Step:
        step = self.transcript.add(row["uuid"], parent, hidden_note(content, time_of(row)))
        if parent:
            owner = self._note_owners[step] = self._note_owners.get(parent, parent)
            self._ends[owner] = step
        return step

    def _end_of(self, reply: Step) -> Step:
        return self._ends.get(reply, reply)

    def _compaction(self, row: Json, parent: Step | None, summary: str) -> Step:
        boundary, self._boundary = self._boundary, {}
        tokens = boundary.get("preTokens")
        tokens = tokens if type(tokens) is int and 0 <= tokens < 10**9 else 0
        message = CompactionSummaryMessage(summary, tokens, timestamp=time_of(row))
        step = self.transcript.add(row["uuid"], parent, message)
        step.kept_from = self._places.get(
            text_at(object_at(boundary, "preservedSegment"), "headUuid")
        )
        return step

    def _add_result(self, call: ToolCall, block: Json, row: Json) -> None:
        content = self._content(block)
        failed = block.get("is_error") is True
        if len(content) == 1 and isinstance(content[0], Text):
            content = [Text(_in_omks_words(call.name, content[0].text, failed))]
        patch = _patch(object_at(row, "toolUseResult"))
        self.transcript.add_result(call.id, content, time_of(row), failed, patch)

    def _content(self, holder: Json) -> list[Content]:
        content: list[Content] = []
        for block in _blocks(holder):
            match block:
                case {"type": "text", "text": str(text)}:
                    content.append(Text(text))
                case {"type": "image", "source": {"data": str(data), "media_type": str(kind)}}:
                    content.append(Image(data, kind))
                case {"type": "tool_reference", "tool_name": str(name)}:
                    content.append(Text(name))
                case _:
                    content.append(self.transcript.placeholder(block.get("type")))
        return content


def _blocks(holder: Json) -> list[Json]:
    text = text_at(holder, "content")
    return [{"type": "text", "text": text}] if text else objects_at(holder, "content")


def _in_omks_words(tool: str, text: str, failed: bool) -> str:
    """A result as omk's own tool gives it, so that it is drawn and read like one."""
    if tool == "Bash" and failed and (code := re.match(r"Exit code (\d{1,3})(\n|$)", text)):
        return failed_command(text[code.end() :], code[1])
    if tool == "Read" and not failed and _LINE_NUMBER.match(text):
        return _LINE_NUMBER.sub("", text.partition("\n\n<system-reminder>")[0])
    return text


def _patch(outcome: Json) -> str | None:
    """The unified diff of an edit."""
    lines = []
    for hunk in objects_at(outcome, "structuredPatch"):
        match hunk:
            case {"oldStart": a, "oldLines": b, "newStart": c, "newLines": d, "lines": list(rows)}:
                lines += [f"@@ -{a},{b} +{c},{d} @@", *map(str, rows)]
    path = text_at(outcome, "filePath")
    return "\n".join([f"--- {path}", f"+++ {path}", *lines, ""]) if lines else None
