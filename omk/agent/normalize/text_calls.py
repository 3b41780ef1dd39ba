"""Notices a tool call that came as text, because a server did not parse it. None is ever run."""

import itertools
import re
from collections.abc import Collection

from omk.agent.normalize.table import spellings
from omk.system.patterns import lazy_pattern

_MAX_SEARCHED = 200_000
_MAX_JUDGED = 20
_LEAD_IN = 300
_NAME = r"(?P<name>[\w.:-]{1,100})"
_JSON = (
    r'(?:\[\s*)?\{\s*(?:"(?:id|type)"\s*:\s*"[^"\n]{0,100}"\s*,\s*){0,2}'
    r'(?:"tool_calls"\s*:\s*\[\s*\{[^{}]{0,200}?)?(?:"(?:function|function_call)"\s*:\s*\{\s*)?'
    rf'"(?:name|tool|tool_name|action)"\s*:\s*"{_NAME}"\s*,\s*'
    r'"(?:arguments|parameters|args|input|params|action_input)"\s*:(?!\s*\{\s*"type"\s*:\s*"object")'
)
# Tokens of chat templates. A call may follow other words on their line.
_MARKUP = (
    rf"<(?:tool_call|tool_use|function_call|tools|TOOLCALL|\|tool_call\|)>\s*{_JSON}",  # Hermes
    rf'<tool_call>\s*\{{\s*"name"\s*:\s*"{_NAME}"',
    rf'<tool_call>\s*\{{\s*"arguments"[^<]{{0,2000}}?"name"\s*:\s*"{_NAME}"',
    rf"<tool_call>\s*{_NAME}\s*<arg_key>",  # GLM
    rf"(?:<[\w:]*tool_call>\s*)?<function={_NAME}>",  # Qwen3-Coder, Llama
    rf'(?:<[^<>\s]{{1,40}}calls?>\s*)?<[^<>\s]{{0,20}}invoke name="{_NAME}"',  # Claude, MiniMax
    rf"\[TOOL_CALLS\]\s*{_NAME}(?:\[|\{{)",  # Mistral
    rf"(?:\[TOOL_CALLS\]|<\|python_tag\|>)\s*{_JSON}",
    rf"(?:<.tool.calls.begin.>\s*)?<.tool.call.begin.>(?:function<.tool.sep.>)?{_NAME}",  # DeepSeek
    rf"<\|tool_calls_section_begin\|>\s*<\|tool_call_begin\|>\s*{_NAME}",  # Kimi
    # gpt-oss
    rf"(?:<\|start\|>assistant)?(?:<\|channel\|>\w+ )?to={_NAME}\s*(?:<\||json|code|\{{)",
    rf"<(?:start_function_call|\|tool_call)>call:{_NAME}",  # Gemma
)
# These are common in other text too, so they count only at the start of a line.
_PLAIN = (
    _JSON,
    rf"(?:\[|print\(default_api\.){_NAME}\(\w+=",  # Llama, Gemini
    rf"{_NAME}\((?:path|file_path|command|\{{\s*\"\w+\")\s*[=:]",
    rf"<{_NAME}>\s*<(?:path|command)>",  # Cline
    rf"Action: {_NAME}\s*\nAction Input:",  # ReAct
    r"(?:apply_patch <<.*\n)?\*\*\* Begin Patch\s*\n\*\*\* \w+ File: ",
)
_HINT = lazy_pattern(r"[<{]|\w=|^Action: |^\*\*\* Begin", re.MULTILINE)
"""Every format has one of these. Without one, an answer is spared compiling them all."""
_FENCE = lazy_pattern(r"^[ \t]*(?:```|~~~)", re.MULTILINE)
_LAST_TAGS = lazy_pattern(r"(?:<[^<>]*>\s*)+\Z")
_EXAMPLE = r"(?i)\b(?:for (?:example|instance)|an example|example:|e\.g\.)"
_DESCRIBING = r"(?i)\b(?:such as|like|as follows|format|syntax|shape|would)\b[^.!?]*\Z"
_INTENDING = (
    r"(?i)\b(?:I['\u2019]ll|I will|I need to|I['\u2019]m going to|let me(?! know)|let['\u2019]s)\b"
)


def has_text_call(text: str, tools: Collection[str]) -> bool:
    """Whether `text` tries to call one of `tools`, rather than quoting or explaining a call."""
    text = text[:_MAX_SEARCHED].strip()
    if not (tools and _HINT.search(text)):
        return False
    if any(re.match(markup, text) for markup in _MARKUP):
        return True  # even for a tool that the model made up
    return any(
        _is_tool(found.groupdict().get("name"), tools) and _is_meant(text, found.start())
        for pattern in (*_MARKUP, *(rf"(?m)^ {{0,3}}{x}" for x in _PLAIN))
        for found in itertools.islice(re.finditer(pattern, text), _MAX_JUDGED)
    )


def _is_meant(text: str, start: int) -> bool:
    """Judged by the paragraph that leads up to it, and by how it is set off."""
    before = text[:start]
    if _is_quoted(before):
        return False
    fences = list(_FENCE.finditer(before))
    fenced = len(fences) % 2 == 1
    lead_in = before[: fences[-1].start()] if fenced else before
    if fenced and before[fences[-1].start() :].strip().count("\n"):
        return False  # in the middle of some code
    lead_in = _LAST_TAGS.sub("", lead_in[-_LEAD_IN:]).rstrip().rpartition("\n\n")[2]
    if re.search(_EXAMPLE, lead_in):
        return False
    if re.search(_INTENDING, lead_in):
        return True
    if fenced:
        return not lead_in and text.endswith("```")
    return not re.search(_DESCRIBING, lead_in)


def _is_tool(name: str | None, tools: Collection[str]) -> bool:
    if name is None:  # a patch
        return "edit" in tools
    table = spellings()
    name = re.sub(r":\d+$", "", name)
    patching = table.bare(name) == "apply_patch" and "edit" in tools
    return patching or table.is_editor(name) or table.tool_named(name, tools) is not None


def _is_quoted(before: str) -> bool:
    """Within backticks, or in a block quote."""
    line = before.rpartition("\n")[2]
    return line.count("`") % 2 == 1 or line.lstrip().startswith(">")
