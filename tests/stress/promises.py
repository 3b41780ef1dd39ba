"""Fuzzing targets that hold omk to a promise, such as that no known secret survives.

Mutations would break a secret up, so the samples have one circled letter for each.
"""

import copy
import json
import os
import random
import shlex
import shutil
import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import psutil

from extensions.eval.cases.store import CaseStore
from extensions.eval.storage import write_record
from omk.agent.arguments import accepts
from omk.agent.normalize.calls import no_such_tool, normalize
from omk.agent.tool import ToolError
from omk.ai.messages import ToolCall
from omk.config.packages.package import Package
from omk.config.packages.plugins.layout import CATALOGUE
from omk.config.packages.plugins.marketplace import Marketplace
from omk.config.packages.review import review_package
from omk.config.packages.spec import parse_spec
from omk.config.resources.source import KINDS
from omk.config.settings.definitions import PackageEntry
from omk.errors import OmkError
from omk.system.paths import resolve_path
from omk.system.secrets.files import SecretFiles
from omk.system.secrets.redactor import Redactor
from omk.system.secrets.restore import PlaceholderRefused, restore
from omk.system.secrets.stream import RedactedBytes, RedactedStream
from omk.system.wire import decode_loosely, encode
from omk.tools import builtin
from omk.tools.patch.grammar import parse as parse_patch
from tests.config.files import write
from tests.stress import samples
from tests.support.secrets import made_up

TOKEN, PASSWORD = made_up("token", 24), f'{made_up("password", 9)}"/é&{made_up("end", 9)}'
_SECRETS = {
    "Ⓐ": TOKEN,
    "Ⓑ": PASSWORD,
    "Ⓒ": json.dumps(PASSWORD)[1:-1],
    "Ⓓ": quote(PASSWORD, safe=""),
}


def with_secrets(text):
    return text.translate(str.maketrans(_SECRETS))


def knowing_secrets():
    return Redactor(lambda: [TOKEN, PASSWORD])


def assert_no_secret(text):
    assert not [letter for letter, value in _SECRETS.items() if value in text], "a secret survives"


def _to_bytes(text):
    return text.encode(errors="surrogateescape")


def _pieces(data):
    """The same cuts for the same input, few enough that a long one takes linear time."""
    dice = random.Random(len(data))
    cuts = sorted(dice.randint(0, len(data)) for _ in range(min(len(data) // 6, 40)))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def redacted(text, _):
    """No known secret survives, however the text is cut, and text without one stays as it is."""
    text, redactor = with_secrets(text), knowing_secrets()
    assert_no_secret(hidden := redactor.text(text))
    assert "[secret:" in hidden or hidden == text
    for shapes in (True, False):
        stream = RedactedStream(redactor, shapes=shapes)
        assert_no_secret(streamed := "".join([*map(stream.feed, _pieces(text)), _last(stream, "")]))
        assert "[secret:" in streamed or streamed == text
    raw = RedactedBytes(redactor)
    output = b"".join([*map(raw.feed, _pieces(_to_bytes(text))), _last(raw, b"")])
    assert_no_secret(output.decode(errors="replace"))
    readable = text.replace("\udcff", "")
    line = json.loads(redactor.json(encode({"text": readable, "list": [{readable: 1}]})))
    assert_no_secret("\n".join([line["text"], *line["list"][0]]))


def _last(stream, nothing):
    return stream.feed(nothing, last=True)


def secret_file(text, bench):
    """An entry is hidden whatever is around it, and writing back what was shown loses nothing."""
    entry = f"DB_PASSWORD={TOKEN}"
    text = with_secrets(text).replace("\udcff", "").replace("\0", "")
    folder = write(bench.folder / "secrets", {".env": ""})
    (path := folder / ".env").write_bytes(text.encode())
    redactor = Redactor(files=SecretFiles(folder, folder))
    redactor.refresh()
    shown = redactor.text(text)
    if entry in text.split("\n"):
        assert TOKEN not in shown + redactor.text(f"echo {TOKEN}"), "a secret survives"
    if "[secret" not in text and "[masked" not in text:
        with suppress(PlaceholderRefused):  # only when the model is told to read the file again
            assert restore(redactor, path, text, f"{shown}\nNEW=1\n") == f"{text}\nNEW=1\n"


_PATCHED = {
    "f": "def f():\n    a\n\n    b\n",
    "o": "old\n",
    "sub/crlf": "one\r\ntwo\r\n",
    "sub/other": "one\ntwo",
}


def _tree(folder):
    """Each file's content and mode, and None for each folder."""
    return {
        x: (x.read_bytes(), x.stat().st_mode) if x.is_file() else None for x in folder.rglob("*")
    }


def applied_patch(text, bench):
    """A refused patch changes nothing. One that is taken changes only the files that it names."""
    session, text = bench.session, text.replace("\udcff", "")
    try:
        sections = parse_patch(text)
        paths = [x for section in sections for x in (section.path, section.move_to) if x]
        named = {resolve_path(path, session.cwd) for path in paths}
    except ToolError:
        sections, named = [], set()
    if not all(path.is_relative_to(session.cwd) for path in named):
        return
    for child in session.cwd.iterdir():
        shutil.rmtree(child) if child.is_dir() else child.unlink()
    for name, content in _PATCHED.items():
        (session.cwd / name).parent.mkdir(exist_ok=True)
        (session.cwd / name).write_bytes(content.encode())
    before = _tree(session.cwd)
    try:
        bench.run(session.ctx.call_tool(builtin.load(builtin.PATCH), {"input": text}))
    except ToolError as error:
        assert "Unexpected" not in str(error), error
        assert _tree(session.cwd) == before, "a refused patch changed files"
        return
    after = _tree(session.cwd)
    assert {x for x in before | after if before.get(x) != after.get(x)} <= named
    if len(named) < len(paths):
        return  # later sections may undo earlier ones
    for section in sections:
        source = resolve_path(section.path, session.cwd)
        assert (source in after) == (section.action != "Delete" and not section.move_to)
        if section.action != "Delete":
            content = after[resolve_path(section.move_to or section.path, session.cwd)][0]
            added = [x for hunk in section.hunks for sign, x in hunk.lines if sign == "+"]
            assert all(line.strip().lstrip("\ufeff").encode() in content for line in added)


def spelled_call(text, _):
    """The model's own spelling is kept, omk's is final, and a call that runs lost no value."""
    try:
        match decode_loosely(text):
            case {"name": str(name), "arguments": dict(arguments)}:
                encode(given := ToolCall("1", name, arguments))
            case _:
                return
    except (ValueError, RecursionError, OverflowError):
        return  # such a reply's call has an `arguments_error`
    tools = {name: builtin.load(name) for name in (*builtin.NAMES, builtin.PATCH)}
    before = encode(given)
    call = normalize(given, tools)
    assert encode(given) == encode(call.as_sent()) == before or call.arguments_error
    encode(call)
    if call.name not in tools:
        assert "Available tools" in no_such_tool(call, tools)
    elif not call.arguments_error and accepts(tools[call.name], copy.deepcopy(call.arguments)):
        again = normalize(ToolCall("1", call.name, call.arguments), tools)
        assert (again.name, again.arguments) == (call.name, call.arguments)
        meant = _letters({key: x for key, x in arguments.items() if key != "description"})
        assert meant <= _letters(call.arguments) <= _letters(arguments), "a value was lost"


def _letters(value):
    return {x for x in json.dumps(value, ensure_ascii=False) if "Ⓐ" <= x <= "Ⓩ"}


def marketplace(text, bench):
    """No entry leads out of its repository, to this machine, or into an option of git or npm."""
    root = write(bench.folder / "shop", {CATALOGUE: ""})
    (root / CATALOGUE).write_bytes(_to_bytes(text))
    try:
        shop = Marketplace.read(root, "shop")
    except OmkError:
        return
    for name in [*shop.offers, *shop.renames][:50]:
        with suppress(OmkError):
            offer = shop.offer(name)
            assert "/" not in offer.name and "\n" not in offer.description
            place = shop.locate(offer, local=False)
            assert Path(os.path.normpath(root / place.folder)).is_relative_to(root)
            if place.origin != root:
                target, pin = place.origin.target, place.origin.pin or ""
                assert place.origin.kind in ("git", "npm") and "\0" not in target + pin
                assert not target.lower().startswith(("/", ".", "~", "-", "file:", "ext::")), target
                assert place.origin.kind == "npm" or not pin.startswith("-"), pin


def plugin(file, text, bench):
    """Reviewing a plug-in runs and writes nothing, and finds no part outside it."""
    root = write(bench.folder / "plugin", samples.PLUGIN)
    (root / file).write_bytes(_to_bytes(text))
    before = _tree(root)
    entry = PackageEntry(source=str(root))
    package = Package(entry, parse_spec(str(root), bench.folder), "user", bench.folder)
    review = review_package(package, bench.session.workspace.extensions.package_reviewers)
    assert all(isinstance(x, str) for x in (*review.runs, *review.problems))
    assert all(x.path.is_relative_to(root) for kind in KINDS for x in package.sources(kind))
    assert _tree(root) == before
    return review


def eval_case(text, bench):
    """What can be read can be stored again, and its checks run inside the project."""
    folder = write(bench.folder / "eval", {"cases/0123abcd.json": ""})
    (file := folder / "cases/0123abcd.json").write_bytes(_to_bytes(text))
    try:
        (case,) = CaseStore(folder).all()
    except OmkError as error:
        assert "0123abcd.json" in str(error)
        return
    assert "\n" not in case.title
    for own, check in zip(case.checks, case.checks_from("a"), strict=True):
        if way := check.command.removesuffix(own.command):
            assert Path(os.path.normpath(f"/top/a/{shlex.split(way)[1]}")).is_relative_to("/top")
        assert "\0" not in check.command
        assert check.timeout is None or 0 < check.timeout < float("inf")
    for tree in (case.before, case.start, case.solution):
        assert len(bytes.fromhex(tree)) == 20 == len(tree) / 2
    write_record(file, case)
    assert CaseStore(folder).all() == [case]


def live_socket(text, bench):
    """A request gets one last reply. The session lives on, leaks nothing, and only a message that
    was taken reaches the model."""
    if "!" in text or "/" in text:
        return  # a message could then be a command
    live = bench.live
    asked = len(live.server.requests)
    replies = _call(live, _to_bytes(text) + b"\n")
    assert [x["type"] for x in replies] in (["done"], ["refused"]), replies
    assert _call(live, b'{"type":"wait"}\n')[-1]["type"] == "done"
    if replies[0]["type"] == "refused":
        assert len(live.server.requests) == asked
    problems, live.server.problems = live.server.problems, []
    assert not problems, problems
    assert psutil.Process(live.pid).num_fds() <= live.descriptors + 12
    assert not list(live.home.rglob("*crash*.log"))


def _call(live, data):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(30)
        connection.connect(live.address)
        with suppress(BrokenPipeError):
            connection.sendall(data)
        replies = []
        with connection.makefile("rb") as lines, suppress(ConnectionResetError):
            replies.extend(map(json.loads, lines))
        return replies
