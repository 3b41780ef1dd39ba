"""Tells the model of a parse error that its change has just brought into a file."""

import json
from collections.abc import Iterable
from pathlib import Path

from omk.system.patterns import lazy_pattern
from omk.system.text import one_line
from omk.tools.files.bom import text_of_bytes
from omk.tools.files.diffs import readable
from omk.tools.files.workers import KeptWorker

MAX_PARSED = 1024**2
SECONDS = 3
_MAX_NAMED = 10
_SHEBANG = lazy_pattern(r"#!\S*/(?:env +(?:-\S+ +)*)?([a-z]+)")
_WORKER = KeptWorker("syntax_worker.py")
_BY_PROGRAM = {"python": "python", "bash": "bash", "sh": "bash", "node": "javascript"}
_SUFFIXES = {
    "bash": ".sh .bash",
    "c": ".c",
    "cpp": ".cc .cpp .cxx .h .hh .hpp .hxx",
    "csharp": ".cs",
    "css": ".css",
    "elixir": ".ex .exs",
    "go": ".go",
    "haskell": ".hs",
    "java": ".java",
    "javascript": ".js .jsx .mjs .cjs",
    "json": ".json .jsonc",
    "kotlin": ".kt .kts",
    "lua": ".lua",
    "php": ".php",
    "python": ".py .pyi",
    "ruby": ".rb",
    "rust": ".rs",
    "scala": ".scala",
    "solidity": ".sol",
    "swift": ".swift",
    "toml": ".toml",
    "tsx": ".tsx",
    "typescript": ".ts .mts .cts",
    "yaml": ".yaml .yml",
}
_BY_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def language_of(path: Path, data: bytes) -> str | None:
    language = _BY_SUFFIX.get(path.suffix.lower())
    if (shebang := _SHEBANG.match(data[:200].decode(errors="replace"))) and (
        language == "bash" or not path.suffix
    ):
        return _BY_PROGRAM.get(shebang[1])
    return language


async def new_errors(changes: Iterable[tuple[Path, str, bytes, bytes]]) -> list[str]:
    """A notice for each file that parsed before and does not now. Takes path, name, old and new.

    This is a hint: a parser that fails or runs out of time says nothing more.
    """
    jobs = []
    for path, name, before, after in changes:
        if max(len(before), len(after)) <= MAX_PARSED and (language := language_of(path, after)):
            old, new = (readable(text_of_bytes(data)) for data in (before, after))
            jobs.append(
                {"language": language, "path": str(path), "name": name, "old": old, "new": new}
            )
    if not jobs:
        return []
    try:
        rows = await _WORKER.ask(json.dumps([SECONDS, jobs]).encode())
    except OSError:
        return []
    found = [json.loads(row) for row in rows[:_MAX_NAMED]]
    return [
        readable(f"{name} now has a parse error at line {line}: {one_line(problem)}")
        + (f" in `{one_line(readable(text))}`." if text else ".")
        for name, line, problem, text in found
    ]
