"""Notices that a server has read only a part of a prompt and said nothing."""

from omk.ai.messages import Text, ToolCall, Usage
from omk.ai.prompt import Prompt
from omk.system.patterns import lazy_pattern

_MIN_CUT_TOKENS = 1025
"""No server's window is so small, so a lower count is a made-up or a partial one."""
_MIN_USUAL_WINDOW = 2048
"""Below this a wrong count is likelier than a cut, so the gap must be far wider."""
_PIECE = lazy_pattern(r"[A-Za-z]{1,12}|\d{1,3}")


def was_cut(prompt: Prompt, usage: Usage) -> bool:
    """Whether the server counted clearly fewer tokens than any tokenizer would make."""
    counted = usage.input + usage.cache_read + usage.cache_write
    if counted < _MIN_CUT_TOKENS or counted > prompt.size / 5:
        return False
    # Thinking is left out, because chat templates drop it on purpose.
    texts = [prompt.system]
    for message in prompt.messages:
        for block in message.content:
            if isinstance(block, Text):
                texts.append(block.text)
            elif isinstance(block, ToolCall):
                texts += [value for value in block.arguments.values() if isinstance(value, str)]
    if counted > sum(map(len, texts)) / 5:
        return False
    # Long runs of spaces or dashes make few tokens, but each word makes at least one.
    share = 0.75 if counted >= _MIN_USUAL_WINDOW else 0.2
    return counted < share * sum(_PIECE.subn("", text)[1] for text in texts)
