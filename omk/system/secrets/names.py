"""Tells the secret entries of an environment or a settings file from the ordinary ones."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache

from omk.system.patterns import lazy_pattern

_PASSWORD = lazy_pattern(r"\w*(password|passwd|passphrase|sshpass)|pass|pwd|pw|passcode")
_CREDENTIAL = lazy_pattern(
    r"\w*(secret|token|apikey|accesskey|secretkey|privatekey)"
    r"|secrets|keys?|credentials?|creds|auth|authorization|cookie|pat|salt|pepper|webhook"
)
# A name that ends in one of these says something about a secret, as TOKEN_FILE does.
_METADATA_WORDS = """
    file path dir folder name id arn type kind length size count limit ttl age lifetime exp
    expiry expire expiration in at timeout second minute hour day header field param prefix
    enable enabled disable disabled required host port domain url uri endpoint user username email
    sock algorithm alg mode method provider backend driver store ring format version region scope
    issuer audience aud model class command cmd helper policy subject template hash sha
"""
_METADATA = frozenset(word + plural for word in _METADATA_WORDS.split() for plural in ("", "s"))
_PLAIN_KEY = lazy_pattern(
    r"\b(sort|primary|foreign|partition|cache|routing|idempotency|gpg|config|object|s3) keys?\b"
)
_DUMMY_VALUE = (
    r"(?i)true|false|yes|no|on|off|none|null|nil|undefined|empty|default|basic|bearer|required"
    r"|(my|the|some|db|test)?[-_]?(pass(w(or)?d)?|pwd?|secret|token|key)|x-oauth-basic"
    r"|postgres|mysql|redis|root|admin|guest|user|test(ing)?|dev(elopment)?|local(host)?|foo|bar"
    r"|(your|insert|enter|replace|change|example|sample|dummy|fake|placeholder|redacted|todo)"
    r"[-_ a-z]*|[-_ a-z]*[-_ ]here|not[-_ ]?(needed|set|used)|([a-z]+[-_])*[x*.•…]+"
    r"|<.*>|\[(secret:.*|masked|key|redacted|your.*)\]|\$?\{.*\}|\$\(.*|%\w*%?|%\(\w+\)s"
    r"|(?-i:\$[A-Z_][A-Z_\d]*|\$[a-z_]+)|op://.*"
)
_ENTRY = r"""(?mx) (?<![\w.-]) (?P<name>[A-Za-z_][\w.-]{0,100}+) ["']? [ \t]*+ (?:=|:(?!//)) [ \t]*+
    (?: "(?P<double>(?:\\.|[^"\\]){0,16384}+)" | '(?P<single>[^']{0,16384}+)'
      | `(?P<back>[^`]{0,16384}+)` | (?P<bare>(?![{\[]\s*["{\[\r\n])(?:\S|[ \t]++(?![\#\s]))++) )"""


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """`STRIPE_KEY`, `PGPASSWORD` and `authToken`, but not `TOKEN_FILE` or `PUBLIC_KEY`."""
    words = _words(name)
    if not words or _PLAIN_KEY.search(" ".join(words)):
        return False
    if {"public", "publishable", "pub"} & set(words) and "secret" not in words:
        return False
    if "webhook" in words and words[-1] in ("url", "uri"):
        return True
    return any(map(_is_secret_word, words)) and words[-1] not in _METADATA


def is_secret(name: str, value: str) -> bool:
    if name == "PWD" and value.startswith("/"):  # the shell's, also once that folder has gone
        return False
    if not is_secret_name(name) or is_dummy_value(value) or _is_path(value):
        return False
    words = _words(name)
    if re.match(r"[a-z+]+://", value):  # a password in it is found by its shape
        return "webhook" in words and looks_random(value.partition("://")[2].partition("/")[2])
    if _PASSWORD.fullmatch(words[-1]):
        return True
    if value.isdigit():
        return len(value) >= 12
    if _is_secret_word(words[-1]):
        return True
    # AUTH_STRATEGY=authentication is a setting, and its value is a word of the code too.
    says_so = bool(re.search(r"(?i)secret|pass", name))
    return is_distinctive(value) and (says_so or not re.fullmatch(r"[A-Z]?[a-z_. ,-]+", value))


def is_dummy_value(value: str) -> bool:
    """What people write where a secret would be: `changeme`, `${TOKEN}`, `<password>`."""
    return len(value) < 3 or bool(re.fullmatch(_DUMMY_VALUE, value))


def is_distinctive(value: str) -> bool:
    """Whether it is unlikely to turn up in ordinary text, as a word or a small number would."""
    return len(value) >= 12 or (len(value) >= 8 and not re.fullmatch(r"\d+|\w?[a-z_. -]+", value))


def looks_random(text: str) -> bool:
    """Whether digits, or capitals, are strewn through it as they are not in words."""
    changes = re.findall(r"[A-Za-z]\d|\d[A-Za-z]|[a-z][A-Z]{2}", text[:200])
    return len(changes) >= 2


def entries(text: str) -> Iterator[tuple[str, str]]:
    """The names and values of a dotenv, INI, TOML, YAML or JSON file, spelt as in the file.

    Entries in comments count, since an old key is often kept that way.
    """
    for match in re.finditer(_ENTRY, text):
        value = match["double"] or match["single"] or match["back"] or match["bare"] or ""
        yield match["name"], value.strip()


def unnamed_entries(file_name: str, text: str) -> list[tuple[str, str]]:
    """The secrets of files without `name=value`: netrc, pgpass, and a file that is one token."""
    if file_name.endswith("netrc"):
        values = re.findall(r"\bpassword\s+(\S+)", text)
    elif file_name.endswith("pgpass"):
        values = re.findall(r"(?m)^(?:[^:\n]*:){4}(\S+)", text)
    else:
        alone = re.fullmatch(r"\s*([^\s=:]{8,4096}=*)\s*", text)
        values = [alone[1]] if alone and looks_random(alone[1]) else []
    return [(file_name.lstrip("."), value) for value in values if not is_dummy_value(value)]


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _is_secret_word(word: str) -> bool:
    return bool(_PASSWORD.fullmatch(word) or _CREDENTIAL.fullmatch(word))


def _is_path(value: str) -> bool:
    if re.fullmatch(r"[\w./-]+\.(pem|key|json|p12|crt|txt)", value):
        return True
    # Base64 can start with a slash too.
    starts_so = bool(re.match(r"(~|\.{0,2})/", value))
    return starts_so and (not looks_random(value) or os.path.lexists(value))
