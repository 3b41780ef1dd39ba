"""From a downloaded body to what the model can read."""

import codecs
import contextlib
import re
import sys
from pathlib import Path

from omk.api import ToolError, one_line, printable, run_process

from .download import Download

_SECONDS = 15
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_BINARY = ("application/pdf", "application/zip", "audio/", "video/", "font/")


def kind_of(got: Download) -> str:
    return one_line(got.response.headers.get("content-type", "").partition(";")[0].lower())[:100]


async def text_in(got: Download) -> str:
    kind, text = kind_of(got), _decoded(got)
    if kind.startswith(_BINARY) or "\0" in text[:8000]:
        raise ToolError(
            f"{got.url} is not text but {kind or 'binary'}. Download it with a command."
        )
    if "html" in kind or (not kind and re.match(r"(?i)\s*<(!doctype )?html", text)):
        # -P, so that no file beside it or in the project can pose as a module.
        argv = [sys.executable, "-P", str(Path(__file__).with_name("extract.py")), str(got.url)]
        done = await run_process(argv, stdin=text.encode(errors="replace"), timeout=_SECONDS)
        if not done.ok:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
            why = f"it took over {_SECONDS} seconds" if done.timed_out else said or "it crashed"
            raise ToolError(f"{got.url} cannot be turned into Markdown: {why}")
        text = done.stdout.decode(errors="replace")
    return printable(text).strip("\n")


def _decoded(got: Download) -> str:
    marked = next((name for mark, name in _MARKS.items() if got.body.startswith(mark)), None)
    tag = re.search(
        rb"(?i)<(?:meta|\?xml)[^>]*(?:charset|encoding)=[\"']?([\w-]+)", got.body[:2048]
    )
    for name in filter(None, (marked, got.response.charset_encoding, tag and tag[1].decode())):
        with contextlib.suppress(LookupError, ValueError):
            codec = codecs.lookup(name).name
            if codec not in ("punycode", "idna"):  # no page's, and slow past all bounds
                # Pages that say Latin-1 mean Windows' superset of it.
                return got.body.decode("cp1252" if codec == "iso8859-1" else codec, "replace")
    return got.body.decode(errors="replace")
