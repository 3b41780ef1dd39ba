import asyncio
import codecs
import os
import random
import subprocess

import pytest

from omk.agent.tool import InvalidArguments, ToolError
from tests.support.disk import disk_full_at


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\n", "a\nb", "a\nX\nb", b"a\r\nX\r\nb\r\nc\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "A\nB\nC", b"A\r\nB\nC\r\n"),
        (b"a\nb\n", "a\r\nb", "a\r\nX\r\nb", b"a\nX\nb\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\rb\r", "a\nb", "a\nX\nb", b"a\rX\rb\r"),
        (b"\xef\xbb\xbfx=1\n", "x=1", "x=2", b"\xef\xbb\xbfx=2\n"),
        (b"n=1\n# Gr\xfc\xdfe\n", "n=1", "n=2", b"n=2\n# Gr\xfc\xdfe\n"),
        (b"# \xfc\xdf\nn=1", "# \ufffd\ufffd\nn=1", "# \ufffd\ufffd\nn=2", b"# \xfc\xdf\nn=2"),
        (b"a  \nb\t\nc \n", "a\nb\nc", "a\nB\nc", b"a  \nB\nc \n"),
        (b"a  \na\n", "a  \n", "a\n", b"a\na\n"),
        ("“a” — ﬁ\nx\n“b”".encode(), '"a" - fi\nx', '"a" - fi\ny', "“a” — ﬁ\ny\n“b”".encode()),
        ("e\u0301 1\n".encode(), "é 1", "2", b"2\n"),
        (b"a", "a", r"\1 $& \n", rb"\1 $& \n"),
    ],
)
async def test_only_the_match_changes(tools, project, before, old, new, after):
    (project / "f").write_bytes(before)
    await tools.edit("f", (old, new))
    assert (project / "f").read_bytes() == after


FORMS = [
    (b"", "utf-8"),
    (b"", "latin-1"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
]


@pytest.mark.parametrize("seed", range(60))
async def test_property_bytes_outside_the_matches_never_change(tools, project, seed):
    chance = random.Random(seed)
    mark, encoding = chance.choice(FORMS)
    noise = ["", " ", "\t", "ü ", "\u00a0", "\x0c", *["“", "日本", "ﬁ"] * (encoding != "latin-1")]
    ends = chance.choice([["\n"], ["\r\n"], ["\n", "\r\n", "\r"]])
    lines = [
        f"{chance.choice(noise)}<{n}>{chance.choice(['', ' ', '  '])}{chance.choice(ends)}"
        for n in range(30)
    ]
    lines[-1] = lines[-1].rstrip("\r\n") if seed % 2 else lines[-1]
    (project / "f").write_bytes(mark + "".join(lines).encode(encoding))

    edits = []
    for first in chance.sample(range(0, 30, 3), chance.randint(1, 4)):
        # The model quotes up to three lines as it sees them, and changes the first.
        last = first + chance.randint(0, 2)
        quoted = "".join(lines[first : last + 1]).encode(encoding)
        quoted = quoted.decode("utf-8" if encoding == "latin-1" else encoding, "replace")
        quoted = quoted.replace("\r\n", "\n").replace("\r", "\n")
        old = quoted[quoted.index(f"<{first}>") : quoted.rindex(">") + 1]
        edits.append((old, old.replace(f"<{first}>", "changed")))
        lines[first] = lines[first].replace(f"<{first}>", "changed")
    await tools.edit("f", *edits)
    assert (project / "f").read_bytes() == mark + "".join(lines).encode(encoding)


@pytest.mark.parametrize("seed", range(25))
async def test_property_git_can_apply_the_patch(tools, project, seed):
    chance = random.Random(seed)
    before = "".join(f"<{n}>" + chance.choice(["\n", "\n", "\n\n", " "]) for n in range(40))
    edits = [
        (f"<{n}>" + before.partition(f"<{n}>")[2][: chance.randint(0, 1)], new)
        for n in chance.sample(range(40), chance.randint(1, 8))
        for new in [chance.choice(["", "x", "x\n", "\nx\ny"])]
    ]
    file = project / "f"
    file.write_text(before)
    patches = [(await tools.edit("f", *edits)).details["patch"]]
    after = file.read_text()
    file.write_text(before)
    patches.append((await tools.result("write", path="f", content=after)).details["patch"])
    for patch in patches:
        file.write_text(before)
        subprocess.run(["git", "apply", "-p0"], input=patch.encode(), check=True)
        assert file.read_text() == after


async def test_details_number_the_rows(tools, project):
    (project / "f").write_text("".join(f"v{n}.\n" for n in range(1, 31)))
    result = await tools.edit("f", ("v20.\n", ""), ("v1.", "x\ny"))
    assert result.content[0].text == "Successfully replaced 2 block(s) in f."
    assert result.details["firstChangedLine"] == 1
    assert result.details["diff"].split("\n")[:13] == [
        *["- 1 v1.", "+ 1 x", "+ 2 y", "  2 v2.", "  3 v3.", "  4 v4.", "  5 v5.", "    ..."],
        *[" 16 v16.", " 17 v17.", " 18 v18.", " 19 v19.", "-20 v20."],
    ]


@pytest.mark.parametrize(
    ("content", "edits", "message"),
    [
        (b"all:\n\tcc a.c\n", [("all:\n    cc a.c", "x")], r"is a tab\):\n1\|all:\n2\|→cc a.c"),
        (b"x\n" * 50 + b"def load(path):\n", [("def lode(path):", "")], r"51\|def load\(path\):"),
        (b"abc\n", [("zzzzzz", "")], "No line is like it"),
        (b"a\nb\na\n", [("b", "B"), ("a", "A")], r"edits\[1\].oldText 2 times in f \(lines 1, 3\)"),
        (b"aaa", [("aa", "b")], "2 times"),
        (b"abc", [("ab", "1"), ("bc", "2")], "overlap"),
        (b"abc", [("a", "x"), ("x", "y")], r"Could not find edits\[1\]"),
        (b"abc", [("", "x")], "empty"),
        (b"abc", [], "edits is empty"),
        (b"abc", [("b", "b")], "identical"),
        ("café".encode(), [("cafe", "x")], "Could not find"),
        (b"a \xfc\n", [("a", "ä")], "not UTF-8"),
        (b"a \xfc\n", [("a \ufffd", "b \ufffd")], "not UTF-8"),
        (b"\xff\xfea\0b", [("a", "x")], "Cannot edit f"),
    ],
)
async def test_a_failed_edit_says_why_and_changes_nothing(tools, project, content, edits, message):
    (project / "f").write_bytes(content)
    with pytest.raises(ToolError, match=message):
        await tools.edit("f", *edits)
    assert (project / "f").read_bytes() == content


async def test_an_unknown_key_is_refused(tools):
    with pytest.raises(InvalidArguments, match="all"):
        await tools.result("edit", path="f", edits=[{"oldText": "a", "newText": "", "all": True}])


async def test_links_and_modes_are_kept(tools, project):
    script = project / "run.sh"
    script.write_text("one\n")
    script.chmod(0o755)
    (project / "s").symlink_to("run.sh")
    os.link(script, project / "h")

    def check(text):
        assert [(project / name).read_text() for name in ("run.sh", "s", "h")] == [text] * 3
        assert (project / "s").is_symlink()
        assert script.stat().st_mode & 0o777 == 0o755

    await tools.edit("s", ("one", "second"))
    check("second\n")
    await tools.result("write", path="s", content="3")
    check("3")


async def test_calls_of_one_batch_take_effect_in_call_order(tools, project):
    (project / "link").symlink_to("f.txt")
    for _ in range(100):
        *_, between, _, last = await asyncio.gather(
            tools.result("write", path="f.txt", content="a\nb\n"),
            tools.edit("f.txt", ("a", "A")),
            tools.text("read", path="f.txt"),
            tools.edit("link", ("b", "B")),
            tools.text("read", path="f.txt"),
        )
        assert (between, last) == ("A\nb\n", "A\nB\n")


async def test_a_full_disk_is_reported_and_costs_nothing(tools, project):
    (project / "f").write_text("precious")
    with disk_full_at(1_000_000):
        with pytest.raises(ToolError, match=r"Cannot edit f: .*\(EFBIG\)"):
            await tools.edit("f", ("precious", "x" * 1_100_000))
        with pytest.raises(ToolError, match="Cannot write f"):
            await tools.result("write", path="f", content="x" * 1_100_000)
    assert (project / "f").read_text() == "precious"


async def test_odd_files_are_refused(tools, project):
    os.mkfifo(project / "pipe")
    with (project / "huge").open("wb") as file:
        file.truncate(2**33)
    for path, message in [("pipe", "pipe"), ("huge", "limit"), ("none", "ENOENT"), ("a\0", "null")]:
        with pytest.raises(ToolError, match=message):
            await tools.edit(path, ("a", "b"))


async def test_write_counts_bytes_and_bounds_its_patch(tools, project):
    result = await tools.result("write", path="new/é.txt", content="é\n" * 100_000)
    assert result.content[0].text == "Successfully wrote 300000 bytes to new/é.txt"
    assert result.details["patch"].startswith("--- /dev/null\n+++ new/é.txt\n@@ -0,0 +1,")
    assert len(result.details["patch"]) < 110_000
    assert result.details["patchTruncated"]


async def test_write_keeps_a_mark_that_read_hid(tools, project):
    (project / "f").write_bytes(b"\xef\xbb\xbfold")
    await tools.result("write", path="f", content="new")
    assert (project / "f").read_bytes() == b"\xef\xbb\xbfnew"


@pytest.mark.parametrize(
    ("before", "old", "new", "after", "count"),
    [
        (b"a b a\r\na\r\n", "a", "x\ny", b"x\r\ny b x\r\ny\r\nx\r\ny\r\n", 3),
        (b"aaaaa", "aa", "a", b"aaa", 2),
        pytest.param(b"v\n" * 300, "v", "w", b"w\n" * 300, 300, id="many"),
        ("“a” “a”".encode(), '"a"', "b", b"b b", 2),
    ],
)
async def test_replace_all_takes_every_match(tools, project, before, old, new, after, count):
    (project / "f").write_bytes(before)
    edits = [{"oldText": old, "newText": new, "replaceAll": True}]
    assert f"replaced {count} block" in await tools.text("edit", path="f", edits=edits)
    assert (project / "f").read_bytes() == after


async def test_replace_all_has_a_limit(tools, project):
    (project / "f").write_text("a" * 10_001)
    edits = [{"oldText": "a", "newText": "b", "replaceAll": True}]
    with pytest.raises(ToolError, match="over 10,000 times"):
        await tools.result("edit", path="f", edits=edits)


async def test_every_fault_of_a_call_is_reported(tools, project):
    (project / "f").write_text("one two two three\n")
    edits = [("zzzz", ""), ("two", ""), ("one two two", ""), ("ne", ""), ("o t w", ""), ("", "x")]
    with pytest.raises(ToolError) as caught:
        await tools.edit("f", *edits, ("o two", "1"), ("three", "3"))
    said = str(caught.value)
    for fault in [
        "Could not find edits[0]",
        "edits[1].oldText 2 times",
        "edits[2].oldText and edits[3].oldText overlap",
        "Could not find edits[4]",
        "edits[5].oldText is empty",
        "edits[2].oldText and edits[6].oldText overlap",
    ]:
        assert fault in said
    assert "edits[7]" not in said


async def test_an_edit_does_not_split_a_letter_of_two_bytes(tools, project):
    (project / "f").write_bytes(before := "表 a\\b\n".encode("shift_jis"))  # 表 ends in 0x5c
    with pytest.raises(ToolError, match="second half"):
        await tools.result(
            "edit", path="f", edits=[{"oldText": "\\", "newText": "/", "replaceAll": True}]
        )
    assert (project / "f").read_bytes() == before
    await tools.edit("f", ("a\\b", "a/b"))
    assert (project / "f").read_text("shift_jis") == "表 a/b\n"
