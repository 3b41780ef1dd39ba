"""Reads a session of Codex, which calls it a thread and its files rollouts.

A rollout is a list of records. A rewind or a fork starts a new rollout, whose `history_base` names
the part of an earlier one that comes first. Older releases record a rewind as an event instead.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from omk.ai.messages import (
    AssistantMessage,
    BashExecutionMessage,
    CompactionSummaryMessage,
    Content,
    Image,
    Message,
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
from omk.system import wire
from omk.tools.files.diffs import compare, describe, split_lines

_ID_LENGTH = 36
_OWN_CONTEXT = (
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<turn_aborted>",
    "<image name=",
    "<image>",
    "</image>",
)
"""The starts of what Codex sends in the user's name about its own set-up. omk sends its own."""
_BOOKKEEPING = (
    "additional_tools",
    "tool_search_call",
    "tool_search_output",
    "configuration_update",
    "compaction",
    "compaction_trigger",
    "context_compaction",
    "ghost_snapshot",
)
"""The items that concern only Codex's own tools and state."""
_FOR_THE_MODEL = ("<skill>", "<subagent_notification>")
_COMMAND_HEADER = re.compile(
    r"(?:(?:Chunk ID|Wall time|Exit code|Original token count|Total output lines): [^\n]*\n"
    r"|Process exited with code -?\d+\n){1,6}Output:\n?"
)
_EXIT_CODE = re.compile(r"(?:Exit code:|exited with code) (-?\d{1,9})")
_MAX_KEPT_PROMPTS = 20_000
"""Characters of the user's earlier messages that follow a summary, as they do in Codex."""


def rollout_id(path: Path) -> str:
    return path.stem[-_ID_LENGTH:]


def read_session(id: str, files: Sequence[Path], rollouts: Mapping[str, Path]) -> Transcript:
    """`files` are the thread's own, oldest first. `rollouts` are all, by id. Raises OmkError."""
    transcript = Transcript(id, "openai")
    for file in files:
        # What two rollouts share gets the same keys, and so is saved once.
        reader = _Reader(transcript)
        for key, record in _history(file, rollouts, transcript.left_out):
            reader.take(key, record)
    return transcript


def _history(
    file: Path, rollouts: Mapping[str, Path], left_out: set[str]
) -> Iterator[tuple[str, Json]]:
    """A rollout's records after those that it builds on, each with a key."""
    parts: dict[Path, int | None] = {file: None}  # with the ordinal at which each part ends
    while True:
        _, first = next(read_rows(file, set()), (0, {}))
        base = object_at(object_at(first, "payload"), "history_base")
        end = base.get("end_ordinal_exclusive")
        if not isinstance(end, int):
            break
        earlier = rollouts.get(text_at(base, "thread_id"))
        if earlier is None or earlier in parts:
            left_out.add("its start, which is in a file that is gone")
            break
        limit = parts[file]
        file = earlier
        parts[file] = end if limit is None else min(end, limit)
    for file, end in reversed(parts.items()):
        for number, record in read_rows(file, left_out):
            ordinal = record.get("ordinal")
            if end is not None and isinstance(ordinal, int) and ordinal >= end:
                break
            yield f"{rollout_id(file)}:{number}", record


class _Reader:
    """The builder of a transcript from one history, record by record."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        transcript.leaf = None
        self._key = ""
        self._time = 0
        self._tokens = 0
        self._reply: Step | None = None
        """The reply that more items may join."""
        self._patches: dict[str, str] = {}

    def take(self, key: str, record: Json) -> None:
        transcript = self._transcript
        self._key = key
        self._time = time_of(record)
        payload = object_at(record, "payload")
        match record.get("type"):
            case "session_meta":
                transcript.provider = text_at(payload, "model_provider") or transcript.provider
            case "turn_context":
                transcript.model = text_at(payload, "model") or transcript.model
            case "response_item" if not object_at(record, "metadata").get("compaction_output"):
                self._item(payload)
            case "event_msg":
                self._event(payload)
            case "compacted":
                self._compaction(payload)

    def _add(self, message: Message) -> Step:
        transcript = self._transcript
        self._reply = None
        step = transcript.leaf = transcript.add(self._key, transcript.leaf, message)
        return step

    def _open_reply(self) -> Step:
        self._reply = self._reply or self._add(self._transcript.new_reply(self._time))
        return self._reply

    def _say(self, block: Text | Thinking) -> None:
        reply = self._open_reply().messages[0]
        assert isinstance(reply, AssistantMessage)
        reply.content.append(block)

    def _call(self, id: str, name: str, arguments: Json) -> None:
        self._transcript.add_call(self._open_reply(), ToolCall(id, name, arguments))

    def _item(self, item: Json) -> None:
        call_id = text_at(item, "call_id")
        match item.get("type"):
            case "message":
                self._message(item)
            case "agent_message":
                self._add(hidden_note(self._content(item), self._time))
            case "reasoning":
                parts = objects_at(item, "summary") or objects_at(item, "content")
                if thought := "\n\n".join(text_at(part, "text") for part in parts).strip():
                    self._say(Thinking(thought))
            case "function_call":
                self._call(call_id, _tool_name(item), _arguments(text_at(item, "arguments")))
            case "custom_tool_call":
                self._call(call_id, _tool_name(item), {"input": text_at(item, "input")})
            case "local_shell_call":
                self._call(call_id, "shell", {"command": object_at(item, "action").get("command")})
            case "function_call_output" | "custom_tool_call_output":
                self._result(call_id, item)
            case "web_search_call":
                self._call(self._key, "web_search", object_at(item, "action"))
                self._result(self._key, {"output": "(Codex does not keep the results.)"})
            case "image_generation_call":
                self._say(self._transcript.placeholder("generated image"))
            case kind if kind not in _BOOKKEEPING:
                self._transcript.skip_unknown(kind)

    def _message(self, item: Json) -> None:
        match item.get("role"):
            case "user":
                self._user_message(item)
            case "assistant":
                if text := text_of(self._content(item)):
                    self._say(Text(text))
            case "developer" | "system":  # Codex's own instructions
                pass
            case role:
                self._transcript.skip_unknown(role)

    def _user_message(self, item: Json) -> None:
        about = object_at(item, "internal_chat_message_metadata_passthrough")
        kinds = about.get("content_item_kinds")
        content = [
            block
            for block in self._content(item)
            if not (isinstance(block, Text) and block.text.lstrip().startswith(_OWN_CONTEXT))
        ]
        if not content:
            return
        text = text_of(content).lstrip()
        if text.startswith("<user_shell_command>"):
            self._add(_shell_run(text, self._time))
        elif text.startswith(_FOR_THE_MODEL) or not _is_users(kinds):
            self._add(hidden_note(content, self._time))
        else:
            self._add(UserMessage(content, timestamp=self._time))

    def _result(self, call_id: str, item: Json) -> None:
        self._reply = None
        content = self._content(item, "output")
        code = 0
        if isinstance(output := item.get("output"), str):
            output, code = _command_output(output)
            content = [Text(failed_command(output, code) if code else output)]
        patch = self._patches.pop(call_id, None)
        self._transcript.add_result(call_id, content, self._time, bool(code), patch)

    def _event(self, event: Json) -> None:
        transcript = self._transcript
        match event:
            case {"type": "turn_aborted"}:
                self._add(transcript.new_reply(self._time, "aborted"))
            case {"type": "task_complete", "error": {"message": str(error)}}:
                self._add(transcript.new_reply(self._time, "error", error))
            case {"type": "task_complete"}:
                self._reply = None
            case {"type": "thread_rolled_back", "num_turns": int(count)}:
                self._roll_back(count)
            case {"type": "token_count", "info": {"last_token_usage": {"total_tokens": int(n)}}}:
                self._tokens = max(self._tokens, min(int(n), 10**9))
            case {"type": "patch_apply_end", "call_id": str(id), "changes": dict(changes)}:
                self._patches[id] = _patch(changes)
            case {"item": {"type": "FileChange", "id": str(id), "changes": dict(changes)}}:
                self._patches[id] = _patch(changes)

    def _roll_back(self, turns: int) -> None:
        step = self._transcript.leaf
        while step and turns > 0:
            if isinstance(step.messages[0], UserMessage):
                turns -= 1
            step = step.parent
        self._transcript.leaf = step
        self._reply = None

    def _compaction(self, payload: Json) -> None:
        summary = text_at(payload, "message")
        if not summary.strip():
            self._transcript.left_out.add(
                "a summary that only OpenAI can read (the whole conversation is kept instead)"
            )
            return
        prompts: list[str] = []
        room = _MAX_KEPT_PROMPTS
        for item in reversed(objects_at(payload, "replacement_history")):
            texts = (text_at(block, "text") for block in objects_at(item, "content"))
            text = "\n".join(x for x in texts if x != summary and not x.startswith(_OWN_CONTEXT))
            if item.get("role") == "user" and 0 < len(text.strip()) <= room:
                prompts.append(text)
                room -= len(text)
        if prompts:
            summary += "\n\n".join(["", "What the user had said:", *reversed(prompts)])
        self._add(CompactionSummaryMessage(summary, self._tokens, timestamp=self._time))
        self._tokens = 0

    def _content(self, item: Json, key: str = "content") -> list[Content]:
        content: list[Content] = []
        for block in objects_at(item, key):
            header, _, data = text_at(block, "image_url").partition(";base64,")
            if isinstance(text := block.get("text"), str):
                content.append(Text(text))
            elif header.startswith("data:") and data:
                content.append(Image(data, header.removeprefix("data:")))
            else:
                content.append(self._transcript.placeholder(block.get("type")))
        return content


def _is_users(kinds: object) -> bool:
    """Newer releases say where each block of a message came from."""
    if not (isinstance(kinds, list) and kinds):
        return True
    return any(str(kind).startswith(("user.", "unknown")) for kind in kinds)


def _tool_name(item: Json) -> str:
    namespace = text_at(item, "namespace")
    name = text_at(item, "name")
    return f"{namespace.removesuffix('__')}__{name}" if namespace.startswith("mcp__") else name


def _arguments(text: str) -> Json:
    try:
        value = wire.decode(text or "{}")
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"input": text}


def _command_output(text: str) -> tuple[str, int]:
    """What a command printed, without Codex's heading, and its exit code."""
    if text.startswith('{"output":'):  # before the end of 2025
        match _arguments(text):
            case {"output": str(output), "metadata": {"exit_code": int(code)}}:
                return output, code
    code = 0
    for _ in range(2):  # a patch that ran as a command has two headings
        if header := _COMMAND_HEADER.match(text):
            stated = _EXIT_CODE.search(header[0])
            code = int(stated[1]) if stated else code
            text = text[header.end() :]
    return text, code


def _shell_run(text: str, time: int) -> BashExecutionMessage:
    heading, _, output = (between_tags(text, "result") or "").partition("Output:\n")
    code = _EXIT_CODE.search(heading)
    command = (between_tags(text.partition("<result>")[0], "command") or "").strip()
    return BashExecutionMessage(
        command, output.rstrip("\n"), int(code[1]) if code else None, timestamp=time
    )


def _patch(changes: Json) -> str:
    """The unified diff of the files that one call changed."""
    parts = []
    for path, change in changes.items():
        match change:
            case {"unified_diff": str(diff)}:
                parts.append(f"--- {path}\n+++ {path}\n{diff}")
            case {"type": "add", "content": str(text)}:
                parts.append(describe(path, None, compare([], split_lines(text)))["patch"])
            case {"type": "delete", "content": str(text)}:
                lines = split_lines(text)
                parts.append(describe(path, lines, compare(lines, []))["patch"])
    return "".join(parts)
