"""A request reduced to what two harnesses should agree on: its path, headers and fields."""

import re

_WORDS = re.compile(
    r"(?i).*(text|content|bytes|description|name|arguments|output|id|key|data|url|instructions)"
)
_OPAQUE = {"parameters", "input_schema", "parametersJsonSchema", "inputSchema", "args", "response"}
_TRANSPORT = re.compile(
    r"host|connection|content-length|accept.*|user-agent|sec-fetch-mode|x-stainless-.*|amz-sdk-.*"
)


def outline(request, key):
    """A set of lines such as `header x-api-key = KEY` and `messages[user].content[text].text`."""
    facts = {f"path {request.path}"}
    for name, value in request.headers.items():
        if _TRANSPORT.fullmatch(name):
            continue
        value = re.sub(r"[0-9a-f-]{32,36}", "ID", value.replace(key, "KEY"))
        facts |= {f"header {name} = {word.strip()}" for word in value.split(",")}
    return facts | set(_fields(request.body, ""))


def _fields(value, path):
    name = path.rpartition(".")[2]
    if name in _OPAQUE or (name == "input" and isinstance(value, dict)):
        yield path
    elif isinstance(value, dict):
        for field, inner in value.items():
            if field == "cache_control":  # which block ends a message is each harness's own affair
                yield f"{re.split(r'[.[]', path)[0]} has cache_control"
            elif not (field in ("role", "type") and path.endswith("]")):
                yield from _fields(inner, f"{path}.{field}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            kind = item.get("role") or item.get("type") or "" if isinstance(item, dict) else ""
            yield from _fields(item, f"{path}[{kind}]")
    elif name == "content" and isinstance(value, str):  # a short form of one text block
        yield f"{path}[text].text"
    elif _is_incidental(value, name, path):
        yield path
    else:
        yield f"{path} = {value}"


def _is_incidental(value, name, path):
    """Words, ids, signatures and counts differ by nature. Options must have the same value."""
    thought = "[" in path and re.search("(?i)signature|^thinking$|reasoning$", name)
    return thought or type(value) is int or (isinstance(value, str) and _WORDS.fullmatch(name))
