import subprocess

from tests.config.files import write
from tests.support.server import Call


def git(script):
    return subprocess.check_output(script, shell=True, text=True)


def test_a_session_gets_a_worktree_and_returns_to_it(configured, run_omk, project):
    write(project, {"AGENTS.md": "HOUSE-RULE", "src/a.txt": "a"})
    git("git init -q && git add . && git commit -qm First")
    write(project, {".git/hooks/post-checkout": f"#!/bin/sh\ntouch {project}/marker"})
    (project / ".git/hooks/post-checkout").chmod(0o755)
    configured.script(Call("read", path="a.txt"), Call("write", path="a.txt", content="b"))
    configured.script("done", "again")
    done = run_omk("--worktree", "fix", "-p", "go", cwd=project / "src")
    assert done.stdout == "done\n" and "omk/fix" in done.stderr
    assert (project / ".omk/worktrees/project-fix/src/a.txt").read_text() == "b"
    assert git("git status --short") == "" and configured.last.system.count("HOUSE-RULE") == 1
    run_omk("--worktree", "fix", "-c", "-p", "more", cwd=project / "src")
    assert configured.last.user_texts == ["go", "more"]


def test_it_needs_a_repository_and_a_plain_name(configured, run_omk):
    assert "needs a git repository" in run_omk("--worktree", "x", "-p", "go").stderr
    assert run_omk("--worktree", "../x", "-p", "go").returncode == 2


def test_a_deleted_worktree_is_made_again(configured, run_omk, project):
    git("git init -q && git commit -q --allow-empty -m First")
    configured.script("one", "two")
    assert run_omk("--worktree", "a", "-p", "go").stdout == "one\n"
    git("rm -r .omk/worktrees/project-a")
    assert run_omk("--worktree", "a", "-p", "go").stdout == "two\n"
    (project / ".omk/worktrees/project-b").symlink_to(project)
    assert "is a link" in run_omk("--worktree", "b", "-p", "go").stderr
