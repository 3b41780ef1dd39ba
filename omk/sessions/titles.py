"""A session's short title, made from its first prompt with no request to a model."""

import re

from omk.sessions.entries import CustomEntry, Entry
from omk.system.patterns import lazy_pattern
from omk.system.text import one_line

TITLE_ENTRY = "omk.title"
"""The type of the custom entry that holds a title written by a model."""
MAX_TITLE = 48
MAX_PROMPT_READ = 4000
_MIN_CLAUSE = 16
_SKILL = lazy_pattern(r'\A<skill name="([^"\n]*)".*</skill>\s*', re.DOTALL)
_ATTACHED = lazy_pattern(
    r"^```.*?(?:^```|\Z)|<file name=.*?(?:</file>|\Z)", re.DOTALL | re.MULTILINE
)
_COURTESY = lazy_pattern(
    r"\A(?:(?:hi|hey|hello|ok|okay|so|thanks)[,.!]+\s+|(?:please|let's|help me"
    r"|(?:can|could|would|will) you|i(?: want| need| would like|'d like) (?:you )?to),?\s+)+",
    re.IGNORECASE,
)
_SENTENCE_END = lazy_pattern(r"(?<!\b[a-z]\.[a-z])[.!?](?=\s|\Z)|[。！？]")
_CLAUSE_END = lazy_pattern(r"[,;:] | [-–—(]| (?:and|so|but|because|which|when) |[，、；]")
_LOOSE_END = lazy_pattern(r"(?: (?:a|an|the|to|of|in|on|for|with|and|or|that|is|at|by|from))+\Z")


def without_skill(prompt: str) -> str:
    """The prompt as it was typed, with a skill's name in place of its text."""
    return _SKILL.sub(r"\1 ", prompt)


def short_title(prompt: str) -> str:
    """The first sentence, without greetings or pasted code, and cut at a clause or a word."""
    prompt = without_skill(prompt)[:MAX_PROMPT_READ]
    if len(prompt) <= MAX_TITLE:
        prompt = one_line(prompt)
    lines = [*_ATTACHED.sub("\n", prompt).splitlines(), *prompt.replace("```", "").splitlines()]
    for line in lines:
        words = _COURTESY.sub("", one_line(line).lstrip("#>* ") + " ").strip()
        sentence = _SENTENCE_END.split(words, maxsplit=1)[0].rstrip(":, ")
        if any(map(str.isalnum, sentence)):
            return shortened(sentence)
    return shortened(one_line(prompt))


def shortened(text: str) -> str:
    if len(text) <= MAX_TITLE:
        return text
    ends = [x.start() for x in _CLAUSE_END.finditer(text) if _MIN_CLAUSE <= x.start() <= MAX_TITLE]
    if ends:
        return text[: ends[-1]].rstrip(", ")
    words = text[:MAX_TITLE].rpartition(" ")[0]
    kept = _LOOSE_END.sub("", words) if len(words) >= _MIN_CLAUSE else text[: MAX_TITLE - 1]
    return f"{kept}…"


def written_title(entry: Entry | None) -> str | None:
    """The title that a model wrote, if the entry holds one."""
    if isinstance(entry, CustomEntry) and entry.custom_type == TITLE_ENTRY:
        return shortened(one_line(entry.data)) if isinstance(entry.data, str) else None
    return None
