"""What a restore does to real files, and what it must leave alone."""

import asyncio
import os
import random
import shutil
import sys

import pytest

from omk.api import OmkError
from tests.sessions.desk import sh, state
from tests.support.server import Call

NAMES = [
    *("a", "b", "A", "-rf", ":(glob)*", "sp ace ", "new\nline", "tab\t", 'q"\\', "é", "é"),
    *("git~1", ".gitattributes", os.fsdecode(b"\xff\xfe")),
]
TEXTS = [
    *(b"", b"a\r\nb\n", b"\xef\xbb\xbfx", b"\0\xff" * 9, b"$Id$\n", b"same", b"size"),
    b"* text=auto eol=crlf ident working-tree-encoding=UTF-16\n",
]


def scramble(root, rng, times):
    for _ in range(times):
        path = root
        for name in rng.choices(NAMES[: rng.choice([2, len(NAMES)])], k=rng.randint(1, 3)):
            if path.is_symlink() or path.is_file():
                path.unlink()
            path.mkdir(exist_ok=True)
            path = path / name
        move = rng.choice(["write", "write", "write", "link", "remove", "chmod"])
        regular = path.is_file() and not path.is_symlink()
        if move == "chmod" and regular:
            path.chmod(path.stat().st_mode ^ 0o111)
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif not (regular and move == "write"):
            path.unlink(missing_ok=True)
        if move == "link":
            path.symlink_to(rng.choice(["a", ".", "nowhere", "../b"]))
        elif move != "remove":
            path.write_bytes(rng.choice(TEXTS))


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "8"))))
async def test_undo_and_redo_restore_every_byte_mode_and_link(open_desk, project, seed):
    rng = random.Random(seed)

    def mess() -> str:
        """Change files."""
        scramble(project, rng, 6)
        return "ok"

    scramble(project, rng, 20)
    desk = await open_desk(tools=[mess])
    states = [state(project)]
    for _ in range(3):
        await desk.run(*[Call("mess")] * rng.randint(1, 2))
        states.append(state(project))
    at = 3
    for step in (-1, -1, 1, -1, -1, 1, 1, 1):
        await desk.type("/undo overwrite" if step < 0 else "/redo overwrite")
        at += step
        assert state(project) == states[at], desk.user.heard


async def test_the_repository_is_never_touched_and_ignored_files_are_in_no_snapshot(
    open_desk, project, home
):
    sh(
        project,
        """git init -q; echo '*.log' >.gitignore; echo local >>.git/info/exclude
        echo personal >~/ignore; git config --global core.excludesFile '~/ignore'
        echo 0 | tee a staged x.log forced.log local personal; git add -f a forced.log .gitignore
        git commit -qm one; echo stashed >a; git stash -q; git add staged""",
    )
    repository, desk = state(project / ".git"), await open_desk()
    before, id = state(project), await desk.snapshots.current()
    await desk.run("echo 1 | tee a staged x.log new.log forced.log local personal")
    changes = await desk.snapshots.changes(id, await desk.snapshots.current())
    assert [change.path for change in changes] == ["a", "forced.log", "staged"]
    await desk.type("/undo")
    assert state(project) == before
    assert state(project / ".git") == repository


async def test_a_change_to_the_ignore_rules_loses_no_file(desk):
    sh(desk.cwd, r"printf '.env\nbuild/\n' >.gitignore; mkdir build; echo x | tee .env build/o a")
    before, id = desk.files(), await desk.snapshots.current()
    await desk.run("echo a >.gitignore")
    await desk.type("/diff")
    assert desk.user.shown[0].count("diff --git") == 1
    await desk.type("/undo")
    assert (desk.files(), await desk.snapshots.current()) == (before, id)


async def test_a_tracked_file_in_an_ignored_folder_is_covered(desk):
    sh(
        desk.cwd,
        "git init -q; echo out/ >.gitignore; mkdir out; echo 0 | tee out/a out/b; git add -f out/a",
    )
    await desk.run("sh -c 'cd out; ls | xargs rm'")
    await desk.type("/undo overwrite")
    assert desk.files() == {".gitignore": "out/\n", "out/a": "0\n"}


async def test_files_in_nested_repositories_are_covered(desk):
    sh(
        desk.cwd,
        """git init -q; git init -q fresh; git init -q 'l[i]b'; git init -q 'l[i]b/deep'
        cd 'l[i]b'; echo secret >>.git/info/exclude; echo 0 | tee a secret deep/a ../fresh/a
        git add a; git commit -qm one""",
    )
    before = state(desk.cwd)
    await desk.run("echo 1 | tee fresh/a fresh/b l?i?b/a l?i?b/deep/a l?i?b/secret")
    covered = await desk.snapshots.files(await desk.snapshots.current())
    assert covered == ["fresh/a", "fresh/b", "l[i]b/a", "l[i]b/deep/a"]
    await desk.type("/undo")
    assert state(desk.cwd) == before


@pytest.mark.parametrize(("folder", "left"), [("src", set()), ("ignored", {"top"})])
async def test_a_subfolder_covers_its_repository_unless_it_is_ignored(
    open_desk, project, folder, left
):
    sh(project, f"git init -q; echo ignored/ >.gitignore; mkdir {folder}")
    desk = await open_desk(cwd=project / folder)
    await desk.run("touch here ../top")
    await desk.type("/undo")
    assert {path.name for path in project.iterdir()} == {".git", ".gitignore", folder, *left}
    assert desk.files() == {}


async def test_no_git_configuration_runs_or_changes_anything(
    open_desk, project, tmp_path, monkeypatch
):
    (project / "inner").mkdir()
    desk = await open_desk(cwd=project / "inner")
    marker, other = tmp_path / "marker", tmp_path / "other"
    sh(tmp_path, "git init -q other")
    sh(desk.cwd, r"git init -q ..; printf 'x\r\n' >a; git add a; git commit -qm one")
    desk.write(**{".gitattributes": "* text filter=f diff=f merge=f\n"})
    programs = ["core.fsmonitor", "filter.f.clean", "filter.f.smudge", "diff.f.textconv"]
    for where in ("--local", "--global"):
        for key in (*programs, "diff.external", "merge.f.driver", "core.pager"):
            sh(desk.cwd, f"git config {where} {key} 'touch {marker}; echo'")
        sh(desk.cwd, f"git config {where} core.autocrlf true; git config {where} color.ui always")
    variables = {
        "GIT_DIR": other / ".git",
        "GIT_INDEX_FILE": other / "index",
        "GIT_OBJECT_DIRECTORY": other / ".git" / "objects",
        "GIT_EXTERNAL_DIFF": f"touch {marker}",
        "GIT_CONFIG_PARAMETERS": f"'core.fsmonitor=touch {marker}'",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    before = state(tmp_path)
    await desk.run(r"printf 'y\n' >a")
    await desk.type("/diff")
    await desk.type("/undo")
    assert "-x\r\n+y\n" in desk.user.shown[0]
    assert state(tmp_path) == before


async def test_private_and_read_only_files_keep_their_permissions(desk):
    sh(desk.cwd, "echo 0 | tee key kept frozen; chmod 600 key kept; chmod 444 frozen")
    before = state(desk.cwd)
    await desk.run("rm key; echo 1 >kept; sed -i s/0/1/ frozen")
    await desk.type("/undo")
    assert state(desk.cwd) == before


async def test_nothing_is_written_through_a_link(desk, tmp_path):
    outside = tmp_path / "outside"
    sh(tmp_path, "mkdir outside; echo theirs | tee outside/a outside/b outside/c")
    sh(desk.cwd, "mkdir dir; echo ours | tee soft hard dir/c")
    before = state(outside)
    await desk.run("ln -sf ../outside/a soft; ln -f ../outside/b hard; rm -r dir")
    (desk.cwd / "dir").symlink_to(outside)
    await desk.type("/undo keep")
    assert desk.files() == {"soft": "ours\n", "hard": "ours\n", "dir": str(outside)}
    assert state(outside) == before
    assert "dir/c (its folder is now a link)" in desk.user.heard


async def test_a_folder_that_holds_other_files_does_not_make_way(desk):
    desk.write(x="file")
    await desk.run("rm x; mkdir x; touch x/model")
    (desk.cwd / "x" / "mine").write_text("mine")
    with pytest.raises(OmkError, match="/undo keep leaves those"):
        await desk.type("/undo")
    assert (desk.prompts, desk.files()) == (["work"], {"x/mine": "mine"})
    await desk.type("/undo keep")
    assert (desk.prompts, desk.files()) == ([], {"x/mine": "mine"})
    assert "Not restored: x (a folder" in desk.user.heard


async def test_what_git_refuses_is_passed_over(desk):
    desk.write(pipe="was a file")
    await desk.run("rm pipe; mkfifo pipe; ln -s a .gitmodules; mkdir .GIT; touch .GIT/x a")
    await desk.type("/undo")
    assert desk.files() == {}
    assert "Not restored, being too large or no plain file: pipe." in desk.user.heard
    assert (desk.cwd / "pipe").is_fifo()


@pytest.mark.parametrize("where", [{"session": "talk.jsonl"}, {"session_dir": "sessions"}])
async def test_sessions_and_snapshots_inside_the_project_are_not_rolled_back(
    open_desk, project, monkeypatch, where
):
    monkeypatch.setenv("XDG_DATA_HOME", str(project / "data"))
    desk = await open_desk(**where)
    await desk.run("touch a")
    await desk.type("/undo")
    assert desk.user.notices == ["Took back “work”. Deleted a. /redo returns."]


async def test_redo_leaves_a_file_that_undo_could_not_restore(desk, tmp_path):
    sh(desk.cwd, "mkdir dir; echo ours > dir/c; echo old > a")
    await desk.run("rm -r dir; echo new > a")
    (desk.cwd / "dir").symlink_to(tmp_path)
    await desk.type("/undo keep")
    sh(desk.cwd, "rm dir; mkdir dir; echo ours > dir/c")  # the user brings it back
    await desk.type("/redo")
    assert desk.files() == {"a": "new\n", "dir/c": "ours\n"}


async def test_undo_names_a_file_that_it_can_no_longer_save(desk):
    await desk.run("echo made | tee a b")
    sh(desk.cwd, "rm b; mkfifo b")
    await desk.type("/undo")
    assert [path.name for path in desk.cwd.glob("?")] == ["b"]
    assert "Not restored" in desk.user.heard and ": b" in desk.user.heard


@pytest.mark.parametrize(
    ("start", "then"),
    [
        ("git init -q", "true"),
        ("git init -q", "git update-index --split-index"),
        ("git init -q", "git sparse-checkout set --sparse-index lib"),
        ("git init -q --object-format=sha256", "true"),
        ("git init -q; git init -q lib", "true"),
    ],
)
async def test_a_tracked_file_counts_although_a_rule_ignores_it(desk, start, then):
    sh(desk.cwd, f"{start}; mkdir -p lib/build far; echo build >.gitignore; touch far/a")
    sh(desk.cwd, "echo old | tee lib/build/kept lib/build/made; git add .gitignore far")
    sh(desk.cwd, f"(cd lib; git add -f build/kept); git commit -qm one; {then}")
    await desk.run("sh -c 'echo new | tee $0/kept $0/made' lib/build")
    own = await desk.snapshots.own_edits()
    assert [edit.path for edit in own.edits] == ["lib/build/kept"]
    await desk.type("/undo overwrite")
    assert desk.files()["lib/build/kept"] == "old\n"


async def test_a_nested_repository_that_comes_to_be_ignored_is_let_go(desk):
    sh(desk.cwd, "git init -q lib; touch lib/a; git -C lib add a")
    assert await desk.snapshots.files(await desk.snapshots.current()) == ["lib/a"]
    desk.write(**{".gitignore": "lib\n"})
    assert await desk.snapshots.files(await desk.snapshots.current()) == [".gitignore"]


@pytest.mark.parametrize("restart", [False, True])
async def test_a_file_that_was_made_private_comes_back_private(open_desk, project, restart):
    sh(project, "mkdir keys; echo key >keys/a; touch -t 202001010000 keys/a")
    desk = await open_desk()
    await desk.snapshots.current()
    if restart:
        await desk.session.close()
        desk = await open_desk()
    if restart or sys.platform != "linux":
        await asyncio.sleep(1.05)  # git compares whole seconds
    (project / "keys/a").chmod(0o600)
    await desk.run("rm -r keys")
    await desk.type("/undo")
    assert (project / "keys/a").stat().st_mode & 0o777 == 0o600
