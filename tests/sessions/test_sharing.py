"""/export, and /share with a stand-in for `gh`."""

import os

import pytest

from omk.api import OmkError
from tests.sessions.build import said
from tests.support.secrets import unmarked
from tests.support.setup import KEY

TOKEN = "ghp_" + "A1b2" * 9


@pytest.fixture
def gh(tmp_path, monkeypatch):
    """The folder in which it leaves its arguments and its input."""
    folder = tmp_path / "gh"
    folder.mkdir()
    (folder / "gh").write_text(
        f"""#!/bin/sh
[ "$1" = --version ] && exit
cd {folder}; echo "$@" >arguments; cat >upload
[ -e refuse ] && echo 'HTTP 401: Bad credentials' >&2 && exit 1
echo https://gist.example.invalid/abc
"""
    )
    (folder / "gh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder


async def test_export_writes_a_page_or_a_session_and_asks_before_replacing(desk, store):
    await desk.run(prompt="hello")
    await desk.type("/export")
    (page,) = desk.cwd.glob("omk-session-*.html")
    assert "hello done" in page.read_text()
    await desk.type('/export "my copy.jsonl"')
    assert said(store.read(desk.cwd / "my copy.jsonl")) == ["hello", "hello done"]
    desk.write(mine="mine")
    await desk.type("/export mine", False)
    assert desk.files()["mine"] == "mine"
    with pytest.raises(OmkError, match="would replace it"):
        await desk.type(f"/export {desk.session.tree.path}", True)


async def test_share_uploads_a_masked_page_only_after_a_yes(desk, gh):
    await desk.run(prompt=f"use {TOKEN} or {KEY}")
    await desk.type("/share", False)
    assert not (gh / "upload").exists()
    assert "Other branches and !! commands are left out" in desk.user.asked[0]
    await desk.type("/share", True)
    page = (gh / "upload").read_text()
    assert "use [secret] or [secret] done" in unmarked(page)
    assert TOKEN[:12] not in page and KEY not in page
    name = f"omk-session-{desk.session.tree.header.id}.html"
    assert (gh / "arguments").read_text() == f"gist create --filename {name} -\n"
    assert desk.user.notices[-1] == "Shared at https://gist.example.invalid/abc"


async def test_share_says_why_it_cannot(desk, gh, monkeypatch):
    await desk.run()
    (gh / "refuse").touch()
    with pytest.raises(OmkError, match="Bad credentials"):
        await desk.type("/share", True)
    monkeypatch.setenv("PATH", str(gh / "nothing"))
    with pytest.raises(OmkError, match="Install the GitHub CLI"):
        await desk.type("/share")
    monkeypatch.setenv("OMK_OFFLINE", "1")
    with pytest.raises(OmkError, match="offline"):
        await desk.type("/share")


async def test_share_leaves_out_other_branches_and_private_commands(desk, gh):
    await desk.run(prompt="kept")
    await desk.session.shell.run("echo my-own-note", exclude=True)
    await desk.session.shell.run("echo for-the-model")
    before = desk.session.tree.leaf_id
    await desk.run(prompt="abandoned")
    desk.session.tree.move(before)
    await desk.run(prompt="final")
    await desk.type("/share", True)
    page = (gh / "upload").read_text()
    assert all(text in page for text in ("kept done", "for-the-model", "final done"))
    assert "my-own-note" not in page and "abandoned" not in page
