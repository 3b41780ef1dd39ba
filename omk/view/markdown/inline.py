"""Emphasis, code spans and links, parsed by markdown-it, which is imported on first use."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from omk.system.patterns import lazy_pattern
from omk.system.text import printable
from omk.view.text.pieces import Piece
from omk.view.text.rows import Run, TextRow, split_lines, text_of_runs, wrap

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_MARKUP = lazy_pattern(r"[*`\[<\\]|~~|&#?\w+;|(?<![^\W_])_")
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline mdLink"}


class Prose(Piece, frozen=True):
    """Lines of a paragraph or a heading. Line breaks are kept, as is usual in a chat."""

    lines: tuple[str, ...]
    sources: tuple[str, ...]
    style: str = ""
    joins: bool = False

    def lay_out(self, width: int) -> list[TextRow]:
        lines = split_lines(inline_runs(self.text.expandtabs(4), self.style))
        if len(lines) != len(self.sources):  # a code span or a link ran over a line break
            sources = ["\n".join(self.sources)] + [""] * (len(lines) - 1)
        else:
            sources = list(self.sources)
        rows: list[TextRow] = []
        for runs, source in zip(lines, sources, strict=True):
            made = wrap(runs, width, source)
            made[0].joins = not source if rows else self.joins
            rows += made
        return rows

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


def inline_runs(text: str, style: str) -> list[Run]:
    """Printable `text` as runs. HTML stays as it was written."""
    if not _MARKUP.search(text):
        return [(text, style)] if text else []
    runs: list[Run] = []
    styles = [style]
    link = 0, ""
    tokens = _parser().parseInline(text)[0].children or []
    for index, token in enumerate(tokens):
        kind = token.type.rpartition("_")[0]
        if token.markup == "__" and _is_dunder(tokens, index + token.nesting):
            runs.append(("__", styles[-1]))
        elif token.nesting > 0:
            styles.append(f"{styles[-1]} {_STYLES[kind]}")
            if kind == "link":
                link = len(runs), str(token.attrs["href"])
        elif token.nesting < 0:
            styles.pop()
            if kind == "link":
                runs += _address(link[1], text_of_runs(runs[link[0] :]))
        elif token.type == "image":
            runs.append((f"[image: {_decoded(token.content)}]", f"{styles[-1]} mdLink"))
            runs += _address(str(token.attrs["src"]), "")
        elif token.type.endswith("break"):
            runs.append(("\n", ""))
        elif token.content:
            code = " mdCode" if token.type == "code_inline" else ""
            runs.append((_decoded(token.content), styles[-1] + code))
    return runs


def _is_dunder(tokens: list[Token], index: int) -> bool:
    """Among programmers, `__init__` is a name and not a word in bold."""
    around = [(token.markup, token.nesting) for token in tokens[max(index - 1, 0) : index + 2]]
    return around == [("__", 1), ("", 0), ("__", -1)] and tokens[index].content.isidentifier()


def _address(url: str, label: str) -> list[Run]:
    """Where a link leads is always shown, so that a label cannot hide it."""
    url = _decoded(_parser().normalizeLinkText(url))
    return [] if url.removeprefix("mailto:") in (label, "") else [(f" ({url})", "mdLinkUrl")]


def _decoded(text: str) -> str:
    """An entity or a percent escape may stand for a control character."""
    return text if text.isprintable() else printable(text).replace("\t", " ").replace("\n", " ")


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable("strikethrough")
