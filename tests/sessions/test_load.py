import json
import os
import random

import pytest

from omk.errors import OmkError
from omk.sessions import file as session_file
from omk.sessions.entries import UnknownEntry
from tests.sessions.build import HEADER, line, said, stored, talk, write


@pytest.mark.parametrize("cut", [3, 20, 70, 100])
def test_a_torn_last_line_is_reported_and_the_chain_goes_on(store, notices, cut):
    tree = store.create()
    talk(tree, "q1", "a1", "q2")
    talk(tree, "日本語" * 20)
    tree.close()
    torn = tree.path.read_bytes()[: -cut - 100 * (cut > 50)]
    tree.path.write_bytes(torn)
    assert [summary.messages for summary in store.list()] == [3]
    assert (tree.path.read_bytes(), notices) == (torn, [])

    resumed = store.open(tree.path)
    talk(resumed, "q3", "a3")
    resumed.close()
    assert said(store.open(tree.path)) == ["q1", "a1", "q2", "q3", "a3"]
    assert len(notices) == 2
    assert "1 damaged line" in notices[1] and "(line 5)" in notices[1]


def test_every_cut_of_a_file_opens_with_its_whole_lines(store, file):
    tree = store.create()
    talk(tree, "é€😀", "b")
    data = tree.path.read_bytes()
    file.parent.mkdir()
    for size in range(data.index(b"\n"), len(data)):
        file.write_bytes(data[:size])
        resumed = store.open(file)
        talk(resumed, "next")
        resumed.close()
        whole = data[: size + 1].count(b"\n") - 1
        assert said(store.read(file)) == [*["é€😀", "b"][:whole], "next"]


@pytest.mark.parametrize("damage", [b"\0\0\0\0", b"[1]", b"{}", b"\xff\xfe", b"[" * 100_000])
def test_the_chain_closes_over_a_corrupt_line(store, file, notices, damage):
    write(file, line("a", None), damage, line("c", "b"), line("d", "c"))
    tree = store.open(file)
    assert said(tree) == ["a", "c", "d"]
    assert "(line 3)" in notices[0]
    copy = store.copy_branch(tree, "d")
    assert [row.get("parentId") for row in stored(copy.path)[1:]] == [None, "a", "c"]


def test_a_half_readable_line_puts_its_child_on_the_right_branch(store, file):
    half = json.dumps(line("c", "a")).encode()[:60]
    write(file, line("a", None), line("b", "a"), half, line("d", "c"))
    assert said(store.read(file)) == ["a", "d"]


def test_an_entry_glued_to_a_torn_line_is_recovered(store, file):
    glued = (
        b'{"type":"message","id":"x","par'
        + json.dumps(line("b", "a"), separators=(",", ":")).encode()
    )
    write(file, line("a", None), glued, line("c", "b"))
    assert said(store.read(file)) == ["a", "b", "c"]


def test_a_compaction_whose_first_kept_entry_is_lost_keeps_the_rest(store, file):
    compaction = line("k", "c", type="compaction", summary="sum", firstKeptEntryId="b")
    write(file, line("a", None), b"oops", line("c", "b"), compaction)
    assert said(store.read(file)) == ["sum", "c"]


def test_a_damaged_header_is_replaced_and_the_original_kept(store, file):
    write(file, line("a", None), line("b", "a"), header=b'{"type":"sess')
    original = file.read_bytes()
    assert said(store.open(file)) == ["a", "b"]
    assert stored(file)[0]["type"] == "session"
    assert [path.read_bytes() for path in file.parent.glob("*.bak")] == [original]


@pytest.mark.parametrize("text", ["my notes\n", '{"type":"event","n":1}\n{"type":"event","n":2}\n'])
def test_a_file_that_is_no_session_is_refused_and_untouched(store, tmp_path, text):
    (path := tmp_path / "notes.jsonl").write_text(text)
    with pytest.raises(OmkError, match="not a session file"):
        store.open(path)
    assert path.read_text() == text


def test_pipes_folders_and_oversized_files_are_refused_at_once(store, tmp_path, file):
    os.mkfifo(pipe := tmp_path / "pipe.jsonl")
    for path in (pipe, tmp_path):
        with pytest.raises(OmkError, match="not a regular file"):
            store.open(path)
    os.truncate(write(file), session_file.MAX_BYTES + 1)
    with pytest.raises(OmkError, match="opens sessions of up to"):
        store.open(file)


def test_a_bom_crlf_and_blank_lines_change_nothing(store, file, notices):
    write(file, line("a", None), b"", line("b", "a"))
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert (said(store.open(file)), notices) == (["a", "b"], [])


def test_cycles_and_missing_parents_become_roots(store, file):
    write(file, line("s", "s"), line("m", "gone"), line("a", "c"), line("b", "a"), line("c", "b"))
    tree = store.read(file)
    assert [entry.id for entry in tree.children(None)] == ["s", "m", "a"]
    assert said(tree) == ["a", "b", "c"]


@pytest.mark.parametrize("seed", range(30))
def test_any_web_of_ids_loads_as_a_tree_that_copies_faithfully(store, file, seed):
    chance = random.Random(seed)
    names = [None, *"abcdefghijkl"]
    rows = [line(chance.choice(names), chance.choice(names), f"text {n}") for n in range(14)]
    rows.insert(chance.randrange(14), b"junk")
    tree = store.read(write(file, *rows))
    assert len(tree.entries) == 14
    reached, waiting = 0, tree.children(None)
    while waiting:
        reached += 1
        waiting += tree.children(waiting.pop().id)
    assert reached == 14
    assert store.read(store.fork_file(file).path).entries == tree.entries


def test_a_chain_100_000_deep_loads_even_when_it_is_a_cycle(store, file):
    row = b'{"type":"custom","id":"e%d","parentId":"e%d","customType":"x"}'
    write(file, *(row % (n, (n - 1) % 100_000) for n in range(100_000)))
    tree = store.open(file)
    assert len(tree.branch()) == 100_000
    assert tree.context() == []


STRANGE = [
    line("s", None, message={"role": "system", "content": "be brief", "timestamp": 1}),
    line("u", "s", type="hologram", depth={"x": [1.5, None]}),
    line("q", "u", "lone \ud83d surrogate", mood="curious"),
    line(
        "r",
        "q",
        message={
            "role": "assistant",
            "content": [{"type": "video", "url": "v"}, {"type": "text", "text": "seen", "x": 1}],
            "usage": {"input": 3, "reasoning": 1, "cost": {"total": None}},
            "stopReason": "pondering",
        },
    ),
]


def test_what_is_not_understood_stays_in_the_chain_and_in_every_copy(store, file, notices):
    write(file, *STRANGE, header=HEADER | {"version": 4, "flavour": "mint"})
    tree = store.open(file)
    assert said(tree) == ["lone \ud83d surrogate", "seen"]
    assert [e.type for e in tree.entries if isinstance(e, UnknownEntry)] == ["message", "hologram"]
    assert [json.loads(tree.raw(entry.id)) for entry in tree.entries] == STRANGE
    assert tree.totals().input == 3
    for copy in (store.fork_file(file), store.copy_branch(tree, "r")):
        header, *rows = stored(copy.path)
        assert (header["version"], header["flavour"], rows) == (4, "mint", STRANGE)
    assert notices == []
    assert [summary.opening for summary in store.list()] == ["lone surrogate"] * 2


@pytest.mark.parametrize("new", ["new", [{"type": "text", "text": "new"}], {"content": "new"}])
def test_each_spelling_of_a_context_edit_applies(store, file, new):
    write(file, line("a", None), line("e", "a", type="context_edit", targetId="a", replacement=new))
    assert said(store.read(file)) == ["new"]


def test_version_1_is_migrated_and_the_original_kept(store, file, notices):
    def old(role, text, **more):
        return {"type": "message", "message": {"role": role, "content": text, **more}, "x": 1}

    write(
        file,
        old("user", "one"),
        old("user", "two"),
        old("hookMessage", "hook", customType="h"),
        {"type": "compaction", "summary": "sum", "firstKeptEntryIndex": 2, "tokensBefore": 9},
        header={"type": "session", "id": "old", "cwd": "/srv"},
    )
    original = file.read_bytes()
    assert said(store.fork_file(file)) == ["sum", "two", "hook"]
    assert file.read_bytes() == original

    tree = store.open(file)
    talk(tree, "three")
    header, first, second, hook, compaction, _ = stored(file)
    assert (header["version"], first["parentId"], first["x"]) == (3, None, 1)
    assert compaction["firstKeptEntryId"] == second["id"] == hook["parentId"]
    assert "firstKeptEntryIndex" not in compaction
    assert hook["message"]["role"] == "custom"
    assert said(store.read(file)) == ["sum", "two", "hook", "three"]
    backup = file.with_name("session.jsonl.v1.bak")
    assert backup.read_bytes() == original and str(backup) in notices[0]
    assert file.stat().st_mode & 0o777 == 0o600


def test_version_2_keeps_its_tree(store, file):
    hook = {"role": "hookMessage", "customType": "h", "content": "hook", "timestamp": 1}
    rows = line("a", None), line("b", "a"), line("c", "a", message=hook)
    write(file, *rows, header=HEADER | {"version": 2})
    assert said(store.open(file)) == ["a", "hook"]
    assert file.with_name("session.jsonl.v2.bak").exists()


def test_version_3_entries_without_ids_get_the_same_ones_each_time(store, file):
    write(file, *({"type": "message", "message": {"role": "user", "content": t}} for t in "ab"))
    tree = store.open(file)
    talk(tree, "c")
    assert said(store.read(file)) == ["a", "b", "c"]


def test_a_message_that_is_not_understood_is_named_and_a_bad_count_hides_none(store, file, notices):
    odd = {"role": "User", "content": "lost", "timestamp": 1}
    counted = {"role": "assistant", "content": "kept", "usage": {"input": "n/a"}}
    write(file, line("a", None), line("b", "a", message=odd), line("c", "b", message=counted))
    assert said(store.read(file)) == ["a", "kept"]
    assert len(notices) == 1 and "will not see 1 message" in notices[0] and "line 3" in notices[0]
