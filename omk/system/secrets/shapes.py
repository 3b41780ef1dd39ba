"""Finds secrets by how they look: well-known keys, passwords in URLs and private keys.

Each search starts with a literal, which `re` finds about ten times as fast as a choice of them.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import AnyStr, NamedTuple

from omk.system.patterns import lazy_pattern
from omk.system.secrets.names import is_dummy_value, is_secret_name, looks_random


class SecretSpan(NamedTuple):
    """Where a secret is in a text, and the name for its placeholder."""

    start: int
    end: int
    name: str


PRIVATE_KEY = "private-key"
_PREFIXES = {
    "api-key": "sk- xai- pplx- csk- nvapi- gsk_ hf_ r8_ fw_",
    "stripe-key": "sk_ rk_ whsec_",
    "github-token": "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_",
    "gitlab-token": "glpat- glrt- gldt-",
    "slack-token": "xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp-",
    "npm-token": "npm_",
    "pypi-token": "pypi-",
    "google-secret": "GOCSPX-",
    "token": "dckr_pat_ dop_v1_ shpat_ lin_api_ sntrys_ sbp_ sb_secret_",
}
_KINDS = {prefix: kind for kind, prefixes in _PREFIXES.items() for prefix in prefixes.split()}
_IN_WORD = lazy_pattern(r"(?<=[A-Za-z0-9+_-])(?<!\\[nrt])(?<!%3D)(?<!^[+-])", re.MULTILINE)
"""Where a key cannot start. It can after an escape, and after the sign of a line in a diff."""


@cache
def _after(mark: str) -> re.Pattern[str]:
    """Finds the end of a prefix that ends in `mark`, with the rest of the key."""
    by_length: dict[int, list[str]] = {}
    for prefix in sorted(_KINDS, key=len, reverse=True):  # or `sk-` would hide `csk-`
        if prefix.endswith(mark):
            by_length.setdefault(len(prefix), []).append(prefix)
    behind = "|".join(f"(?<=({'|'.join(same)}))" for same in by_length.values())
    return re.compile(rf"{mark}(?=[\w-]{{16}})(?:{behind})[\w-]++", re.ASCII)


_WHOLE = (
    ("cloud-key", "A", r"(?a)A(?:[KS]IA[A-Z0-9]{16}(?!\w)|Iza[\w-]{30,}+)"),
    ("google-token", "ya29.", r"(?a)ya29\.[\w-]{30,}+"),
    ("jwt", "eyJ", r"(?a)eyJ(?<![\w-]eyJ)[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}+"),
)
_IN_URL = (
    r"://(?:(?P<user>[^\s:/@\"'<>]{0,100}+):(?P<password>[^\s/\"'<>]{3,200})@(?=[\w\[$])"
    r"|(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<hook>[\w/-]{20,}+))"
)
_USER_KEY = r"://(?P<key>[\w-]{20,200}+)(?::(?:x-oauth-basic|[xX])?)?@(?=[\w\[$])"
"""A key in the place of a user's name, as in a Sentry DSN."""
_SIGNATURE = r"(?:sig(?<=[?&]sig)|Signature(?<=[?&-]Signature))=(?P<key>[\w%+/~-]{20,}+)"
"""It makes a link to a cloud's storage as good as a key."""
_IN_QUERY = rb"password=(?<=[?&]password=)([^\s&\"'`<>{\\]{3,200}+)"
_VALUE = r"(?P<value>[\w+/~-]{16,}+(?:\.[\w+/~-]{16,}+)*+=*+)(?![(\[]|\.\w)"
_ASSIGNED = rf"""[\w-]{{0,40}}+(?P<sign>\\?["']?[ \t]?[:=][ \t]?\\?["']?){_VALUE}"""
_SECRET_WORDS = {b"ke": rb"ke(?:y|n(?<=token))", b"secret": b"secret", b"passw": b"passw"}
_SCHEMES = rf"(?a)B(?:earer|asic) {_VALUE}"
_NAME = r"(?a)(?<![\w.-])[\w.-]+\Z"

_KEY_MARK = lazy_pattern(r"PRIVATE KEY(?: BLOCK)?-----")
_KEY_LINE = (
    r"(?:(?<=\\n)|(?<![A-Za-z0-9+/\\]))[A-Za-z0-9+/]++=*+(?=[ \t]*+(?:[\r\n\"'`$]|\\[rn]|\Z)| )"
)
_MORE_WORDS = lazy_pattern(r" +[^\s-]")
_FULL_LINE = 40
_MAX_GAP = 300
"""Characters between two lines of a key: a path and a line number, or a header."""
MAX_KEY_CHARACTERS = 16 * 1024

_SHORT = 200
_IN_EVERY_SHAPE = re.compile(
    rb"[-_][\w-]{16}|a[ks]ia|aiza|ya29\.|eyj|bearer |basic |://|key|token|secret|passw"
)
"""In lower case. Most texts are ids and paths, which this one search settles."""

_UNFINISHED = (
    rf"(?:(?<![A-Za-z0-9])(?:{'|'.join(_KINDS)}|A[KS]IA|AIza|ya29\.|eyJ|Bearer |Basic )[\w.+/-]*+"
    r"|://[\w-]++|(?:[?&]sig|Signature)=[\w%+/~-]*+"
    r"|://[^\s:/@]*+:(?!\d*+\Z)[^\s/]*+"
    r"|(?i:key|secret|token|passw)[\w-]{0,40}+[\"']? ?[:=] ?[\"']?[\w+/.-]++)\Z"
)


def unfinished_shape(text: str) -> int:
    """Where the start of what may become one of the shapes ends the text, or else its length."""
    found = re.compile(_UNFINISHED).search(text, max(0, len(text) - 2048))
    return found.start() if found else len(text)


def in_public_key(text: str, start: int) -> bool:
    """An SSH private key holds its public key, so the two can have a long run in common."""
    return bool(re.search(r"(?:ssh-\w+|nistp\d+) [\w+/]*\Z", text[max(0, start - 1500) : start]))


def find_shapes(text: str, plain: bytes) -> Iterable[SecretSpan]:
    """`plain` is the text with one byte for each character. Spans may overlap."""
    if len(text) < _SHORT and not _IN_EVERY_SHAPE.search(plain.lower()):
        return ()
    return _shapes(text, plain)


def _shapes(text: str, plain: bytes) -> Iterator[SecretSpan]:
    for mark in "-_":
        if not re.search(rf"{mark}[\w-]{{16}}", text):  # quicker to compile than the next
            continue
        for match in _after(mark).finditer(text):
            prefix = match[match.lastindex or 0]
            start = match.start() + 1 - len(prefix)
            if not _IN_WORD.match(text, start) and _is_key(match[0]):
                yield SecretSpan(start, match.end(), _KINDS[prefix])
    for kind, literal, whole in _WHOLE:
        for match in _search(literal, whole, text):
            if not _IN_WORD.match(text, match.start()) and "EXAMPLE" not in match[0]:
                yield SecretSpan(*match.span(), kind)
    for match in _search("B", _SCHEMES, text):
        if _is_key(match["value"]):
            yield SecretSpan(*match.span("value"), "token")
    yield from url_secrets(text)
    yield from _assigned(text, lower := plain.lower())
    for found in _search(b"password=", _IN_QUERY, lower):
        if looks_random(value := text[found.start(1) : found.end()]) and not is_dummy_value(value):
            yield SecretSpan(*found.span(1), "password")
    yield from _private_keys(text)


def url_secrets(text: str) -> Iterator[SecretSpan]:
    for match in _search("://", _IN_URL, text):
        if match["hook"]:
            if _is_key(match["hook"]):
                yield SecretSpan(*match.span("hook"), "webhook")
        elif match["password"] != match["user"] and not is_dummy_value(match["password"]):
            yield SecretSpan(*match.span("password"), "password")
    for literal, pattern in (("://", _USER_KEY), ("sig=", _SIGNATURE), ("Signature=", _SIGNATURE)):
        for match in _search(literal, pattern, text):
            if _is_key(match["key"]):
                yield SecretSpan(*match.span("key"), "key")


def _search(literal: AnyStr, pattern: AnyStr, text: AnyStr) -> Iterable[re.Match[AnyStr]]:
    """For a pattern that starts with `literal`, and is not compiled until a text has that."""
    start = text.find(literal)
    return re.compile(pattern).finditer(text, start) if start >= 0 else ()


def _is_key(text: str) -> bool:
    return looks_random(text) and "EXAMPLE" not in text


def _assigned(text: str, lower: bytes) -> Iterator[SecretSpan]:
    """A random value after a secret name, as another machine's `env` prints it."""
    for literal, word in _SECRET_WORDS.items():
        for match in _search(literal, word + _ASSIGNED.encode(), lower):
            sign = match.start("sign")
            name = re.search(_NAME, text[max(0, sign - 100) : sign])
            # A bare `key` is as often that of a map or a cache.
            if not name or name[0].lower() in ("key", "keys") or not is_secret_name(name[0]):
                continue
            if _is_key(text[match.start("value") : match.end("value")]):
                yield SecretSpan(*match.span("value"), name[0])


def _private_keys(text: str) -> Iterator[SecretSpan]:
    """Line by line, so that line numbers stay right and a prefix such as grep's does no harm."""
    marks = list(_KEY_MARK.finditer(text))
    for index, mark in enumerate(marks):
        before = text[max(0, mark.start() - 30) : mark.start()]
        if "BEGIN " in before.rpartition("-----")[2]:
            end = marks[index + 1].start() if index + 1 < len(marks) else len(text)
            yield from _key_lines(text, mark.end(), min(end, mark.end() + MAX_KEY_CHARACTERS))
        elif index == 0:  # its start was cut off
            lines = re.compile(_KEY_LINE).finditer(
                text, max(0, mark.start() - MAX_KEY_CHARACTERS), mark.start()
            )
            start = reach = mark.start()
            for line in reversed([line for line in lines if _is_full(line[0])]):
                if reach - line.end() > _MAX_GAP:
                    break
                start = reach = line.start()
            yield from _key_lines(text, start, mark.start())


def _key_lines(text: str, start: int, end: int) -> Iterator[SecretSpan]:
    reach, after_full = start, False
    for line in re.compile(_KEY_LINE).finditer(text, start, end):
        if line.start() - reach > _MAX_GAP:
            return
        full = _is_full(line[0])
        # The last line is short, and so is one that has not all arrived.
        last = after_full and not _MORE_WORDS.match(text, line.end())
        if full or (len(line[0]) >= 4 and (last or line.end() == len(text))):
            yield SecretSpan(*line.span(), PRIVATE_KEY)
            reach, after_full = line.end(), full


def _is_full(line: str) -> bool:
    return len(line) >= _FULL_LINE and not line.islower()
