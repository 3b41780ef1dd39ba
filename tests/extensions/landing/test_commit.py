"""/commit, against real git."""

import shutil

import pytest

from omk.api import OmkError
from tests.extensions.landing.conftest import LINES, TOKEN, git, hook
from tests.extensions.review.test_review import hunks, opened
from tests.real.programs import need
from tests.sessions.desk import sh, state
from tests.support.calls import bash, write_json
from tests.support.script import Fail


@pytest.fixture
async def desk(repository, open_landing):
    return await open_landing()


def sed(number, text, file="a"):
    return f"sed -i 's/^line {number}\\b/{text}/' {file}"


def changed(folder, command):
    """The added and removed lines of a diff."""
    lines = git(folder, f"{command} -U0").split("\n")
    return [x for x in lines if x[:1] in ("+", "-") and x[:3] not in ("+++", "---")]


def sides(folder):
    """What the last commit, the index and the working files each change."""
    return [changed(folder, x) for x in ("show --format=", "diff --cached", "diff")]


def files(folder):
    return {path: file for path, file in state(folder).items() if not path.startswith(".git/")}


async def test_the_users_lines_stay_staged_or_unstaged_in_the_same_file(desk, project):
    sh(project, f"{sed(4, 'staged')}; git add a; {sed(6, 'before')}; echo mine >c")
    await desk.run(sed(5, "first"))
    sh(project, sed(20, "between"))
    await desk.run(sed(21, "second"))
    sh(project, sed(30, "after"))
    before = files(project)
    await desk.type("/commit Change two lines")
    assert sides(project) == [
        ["-line 5", "+first", "-line 21", "+second"],
        ["-line 4", "+staged"],
        ["-line 6", "+before", "-line 20", "+between", "-line 30", "+after"],
    ]
    assert files(project) == before
    assert git(project, "log -1 --format='%an %s'") == "Ada Change two lines"
    await desk.run("sed -i s/first/again/ a")
    await desk.type("/commit More")
    assert sides(project)[:2] == [["-first", "+again"], ["-line 4", "+staged"]]
    with pytest.raises(OmkError, match="Nothing to commit"):
        await desk.type("/commit Once more")


@pytest.mark.parametrize(
    ("before", "work", "after"),
    [
        (sed(5, "mine"), "sed -i s/mine/ours/ a", "true"),
        ("true", sed(5, "ours"), "sed -i s/ours/mine/ a"),
        ("printf 'x\\ny\\n' >>a", "sed -i '/^x/a ours' a", "true"),
        ("echo mine >c", "echo ours >>c", "true"),
        ("echo mine >>a", "rm a", "true"),
        ("rm a", "echo ours >a", "true"),
        ("sed -i '3a mine' a", "sed -i '/mine/d; 20a mine' a", "true"),
        (f"{sed(5, 'staged')}; git add a; git show HEAD:a >a", sed(5, "ours"), "true"),
        ("printf '\\0mine' >b", "printf '\\0ours' >b", "true"),
        (sed(5, "mine"), f"git stash -q|{sed(20, 'ours')}; git add a|git stash pop -q", "true"),
    ],
)
async def test_tangled_lines_commit_nothing_until_whole(desk, project, before, work, after):
    sh(project, before)
    await desk.run(*work.split("|"), "echo new >d")
    sh(project, after)
    index = git(project, "ls-files -s")
    with pytest.raises(OmkError, match=r"cannot be told apart in [abc]\."):
        await desk.type("/commit --yes --with-unsure Work")
    assert git(project, "rev-list --count HEAD") == "1" and git(project, "ls-files -s") == index
    await desk.type("/commit --yes --with-unsure --whole Work")
    assert git(project, "status --porcelain") == ""


@pytest.mark.parametrize(
    "work",
    [
        [f"{sed(5, 'one')}; git commit -qam model", "sed -i s/one/two/ a"],
        [sed(5, "one"), "git commit -qam model", "sed -i s/one/two/ a", "git add a"],
    ],
)
async def test_what_the_model_committed_is_not_committed_again(desk, project, work):
    await desk.run(*work)
    sh(project, sed(6, "mine"))
    await desk.type("/commit Rest")
    assert sides(project) == [["-one", "+two"], [], ["-line 6", "+mine"]]


async def test_a_line_that_the_user_rewrote_and_committed_is_history(desk, project):
    await desk.run(sed(5, "one"))
    sh(project, "sed -i s/one/mine/ a; git commit -qam mine")
    await desk.run("sed -i s/mine/two/ a")
    await desk.type("/commit Two")
    assert sides(project) == [["-mine", "+two"], [], []]


async def test_the_user_may_go_on_editing_what_they_rewrote_and_committed(desk, project):
    await desk.run(sed(5, "one"))
    sh(project, "sed -i s/one/mine/ a; git commit -qam mine; sed -i s/mine/later/ a")
    await desk.run(sed(20, "two"))
    await desk.type("/commit Two")
    assert sides(project) == [["-line 20", "+two"], [], ["-mine", "+later"]]


async def test_a_stash_and_its_return_do_not_make_the_users_lines_the_sessions(desk, project):
    sh(project, sed(6, "mine"))
    await desk.run(sed(20, "ours"), "git stash -q", "git stash pop -q")
    await desk.type("/commit --yes Work")
    assert sides(project) == [["-line 20", "+ours"], [], ["-line 6", "+mine"]]


async def test_a_reverted_hunk_stays_out_and_the_review_key_commits(desk, project):
    sh(project, sed(12, "mine"))
    await desk.run(f"{sed(2, 'two')}; {sed(25, 'ours')}")
    review = await opened(desk)
    await review.revert(review.files[0], hunks(review.files[0])[0])

    async def press_c(_):
        return "commit"

    desk.user.review = press_c
    desk.server.script("```\nfeat: draft\n```")
    await desk.type("/diff", lambda draft: f"{draft}ed\n\n#12 is why")
    assert sides(project) == [["-line 25", "+ours"], [], ["-line 12", "+mine"]]
    assert git(project, "log -1 --format=%B") == "feat: drafted\n\n#12 is why\n"
    asked = desk.server.last.text
    assert "feat: the first" in asked and "+ours" in asked and "+mine" not in asked


async def test_every_kind_of_file(desk, project):
    sh(project, "echo x >gone; echo x >tool; ln -s a link; git add -A; git commit -qm more")
    sh(
        project,
        f"{sed(3, 'staged')}; git add a; {sed(9, 'mine')}; chmod +x b; echo .env >.gitignore",
    )
    await desk.run(
        "mv a moved; rm gone; chmod +x tool; ln -sfn b link; printf '\\0\\1' >binary",
        f"{sed(20, 'ours', 'moved')}; echo more >>b; : >empty; echo x >.env; echo x >'é *\"x'",
    )
    before = files(project)
    await desk.type("/commit --yes Work")
    assert git(project, "show HEAD:moved") + "\n" == LINES.replace("line 20", "ours")
    modes = dict(
        x.split(" ", 1)[::-1]
        for x in git(project, "ls-tree -z --format='%(objectmode) %(path)' HEAD").split("\0")[:-1]
    )
    assert sorted(modes.values()) == ["100644"] * 5 + ["100755", "120000"]
    assert (modes["tool"], modes["b"], git(project, "show HEAD:link")) == ("100755", "100644", "b")
    assert sides(project)[1:] == [["-line 3", "+staged"], ["-line 9", "+mine"]]
    assert git(project, "status --porcelain") == " M b\nMM moved\n?? .gitignore"
    assert files(project) == before


@pytest.mark.parametrize(
    ("setup", "stored"),
    [
        ("git config core.autocrlf true; rm a; git checkout a", "ours\n"),
        ("git config core.autocrlf true; git config core.safecrlf true", "ours\n"),
        ("sed -i 's/$/\\r/' a; git commit -qam crlf; git config core.autocrlf true", "ours\r\n"),
        (
            "git config filter.x.clean 'tr a-z A-Z'; git config filter.x.smudge 'tr A-Z a-z';"
            "echo 'a filter=x' >.gitattributes; git add --renormalize .; git add -A;"
            "git commit -qm filter",
            "OURS\n",
        ),
    ],
    ids=["autocrlf", "safecrlf", "committed with CRLF", "filter"],
)
async def test_files_are_stored_as_git_add_would(desk, project, setup, stored):
    sh(project, f"{setup}; {sed(6, 'mine')}")
    await desk.run(sed(5, "ours"))
    await desk.type("/commit Work")
    committed, staged, unstaged = sides(project)
    assert (len(committed), committed[1] + "\n", staged, len(unstaged)) == (2, f"+{stored}", [], 2)


async def test_a_filter_that_stores_a_pointer(desk, project):
    pointer = "echo version 1; sha256sum"
    sh(project, f"git config filter.lfs.clean '{pointer}'; echo '*.dat filter=lfs' >.gitattributes")
    await desk.run("seq 9 >big.dat")
    await desk.type("/commit Data")
    assert git(project, "show HEAD:big.dat").startswith("version 1\n")
    assert git(project, "status --porcelain") == "?? .gitattributes"
    sh(project, "sed -i 1d big.dat")
    await desk.run("echo 10 >>big.dat")
    with pytest.raises(OmkError, match="cannot be told apart"):
        await desk.type("/commit More")


async def test_the_first_commit_from_a_subfolder(repository, open_landing):
    shutil.rmtree(repository / ".git")
    sh(repository, "git init -qb main; git add a; mkdir sub")
    desk = await open_landing(cwd=repository / "sub")
    await desk.run("echo x >new; echo y >../top")
    await desk.type("/commit First")
    assert git(repository, "ls-tree -r --name-only HEAD").split() == ["sub/new", "top"]
    assert git(repository, "status --porcelain") == "A  a\n?? b"


@pytest.mark.parametrize("operation", ["merge", "rebase", "cherry-pick"])
async def test_nothing_is_committed_in_the_middle_of_an_operation(desk, project, operation):
    sh(project, "git switch -qc other; echo 1 >b; git commit -qam 1; git switch -q main")
    sh(project, f"echo 2 >b; git commit -qam 2; git {operation} other || true")
    await desk.run("echo 3 >b; git add b")
    with pytest.raises(OmkError, match=f"A {operation} is in progress"):
        await desk.type("/commit Work")


async def test_a_detached_head_and_stale_checks_are_warned_of(repository, open_landing):
    git(repository, "switch -q --detach")
    desk = await open_landing(settings={"checks": {"test": "true"}})
    await desk.run(sed(1, "one"))
    await desk.type("/verify")
    await desk.run(sed(2, "two"))
    await desk.type("/commit Work", False)
    assert "stale" in desk.user.asked[-1] and "detached" in desk.user.asked[-1]
    assert git(repository, "rev-list --count HEAD") == "1"
    git(repository, "switch -q main")
    await desk.type("/verify")
    await desk.type("/commit Work")
    assert git(repository, "rev-list --count main") == "2"


async def test_unasked_work_that_fails_its_checks_is_not_committed(repository, open_landing):
    desk = await open_landing(settings={"checks": {"test": "false"}})
    await desk.run(sed(1, "one"))
    await desk.type("/verify")
    desk.user.interactive = False
    with pytest.raises(OmkError, match="the checks fail"):
        await desk.type("/commit Work")
    assert git(repository, "rev-list --count HEAD") == "1"
    await desk.type("/commit --yes Work")
    assert git(repository, "rev-list --count HEAD") == "2"


async def test_a_file_saved_during_a_command_can_be_left_out(desk, project):
    await desk.run(sed(1, "one"), "python3 -c \"open('b', 'w').write('saved')\"")
    await desk.type("/commit Work", "I made those")
    assert git(project, "status --porcelain") == " M b"


@pytest.mark.parametrize(("option", "left"), [("--with-unsure", ""), ("--without-unsure", " M b")])
@pytest.mark.parametrize("command", ["sh ../save", "touch b; sh ../save"])
async def test_unasked_what_may_be_the_users_is_not_committed(desk, project, command, option, left):
    (project.parent / "save").write_text("echo saved >b")
    await desk.run(sed(1, "one"), command)
    desk.user.interactive = False
    with pytest.raises(OmkError, match=rf"Nothing was committed.* ran: b\..*/commit {option}"):
        await desk.type("/commit Work")
    assert git(project, "rev-list --count HEAD") == "1"
    with pytest.raises(OmkError, match="not both"):
        await desk.type("/commit --with-unsure --without-unsure Work")
    await desk.type(f"/commit {option} Work")
    assert git(project, "status --porcelain") == left


async def test_hooks_see_the_commit_and_may_change_it(desk, project, monkeypatch):
    tool = project / ".venv/bin/format"
    sh(project, f"mkdir -p .venv/bin; echo 'sed -i s/ugly/neat/ c' >{tool}; chmod +x {tool}")
    monkeypatch.setenv("PATH", str(tool.parent), prepend=":")
    hook(project, "pre-commit", "git diff --cached --name-only >.git/seen; format && git add c")
    hook(project, "commit-msg", 'echo "\nChange-Id: 1" >>"$1"')
    hook(project, "post-commit", "touch .git/after")
    sh(project, "echo mine >b; git add b; echo .venv >.git/info/exclude")
    await desk.run("echo ugly >c")
    await desk.type("/commit Work")
    assert (project / ".git/seen").read_text() == "c\n" and (project / ".git/after").exists()
    assert git(project, "log -1 --format=%B") == "Work\n\nChange-Id: 1\n"
    assert sides(project) == [["+neat"], ["-b", "+mine"], []]


async def test_a_hook_that_reformats_and_fails_passes_the_second_time(desk, project):
    hook(
        project, "pre-commit", "! grep -q ugly a || { sed -i s/ugly/neat/ a; echo Fixed; exit 1; }"
    )
    sh(project, sed(6, "mine"))
    await desk.run(sed(5, "ugly"))
    with pytest.raises(OmkError, match=r"Nothing was committed\.\nFixed"):
        await desk.type("/commit My words")
    assert git(project, "status --porcelain") == " M a"
    await desk.type("/commit", lambda kept: kept)
    assert sides(project) == [["-line 5", "+neat"], [], ["-line 6", "+mine"]]
    assert git(project, "log -1 --format=%s") == "My words"


@pytest.mark.parametrize("mine", [sed(9, "mine"), "echo mine >b", "echo mine >'é c'"])
async def test_a_hook_cannot_stage_the_users_work(desk, project, mine):
    hook(project, "pre-commit", "git add -A")
    sh(project, mine)
    await desk.run(sed(5, "ours"))
    with pytest.raises(OmkError, match="a hook staged"):
        await desk.type("/commit Work")
    assert git(project, "rev-list --count HEAD") == "1" and not git(project, "diff --cached")


@pytest.mark.parametrize("program", ["commit-msg hook", "filter.x.clean", "gpg.program"])
async def test_an_untrusted_project_runs_nothing_and_skips_nothing(
    repository, open_landing, program
):
    desk = await open_landing(trust=False)
    await desk.run(sed(5, "ours"))
    await desk.type("/commit With nothing to run")
    await desk.run(sed(6, "more"))
    if "hook" in program:
        hook(repository, "commit-msg", "touch ran")
    else:
        sh(repository, f"git config {program} 'touch ran'; echo '* filter=x' >.gitattributes")
    with pytest.raises(OmkError, match=f"not trusted.*{program}"):
        await desk.type("/commit Work")
    assert not (repository / "ran").exists()


async def test_the_commit_is_signed_as_the_user_has_set_it_up(desk, project, home):
    sh(home, f"{need('ssh-keygen')} -qt ed25519 -N '' -f key")
    sh(project, f"git config gpg.format ssh; git config user.signingKey {home}/key")
    git(project, "config commit.gpgSign true")
    await desk.run(sed(5, "ours"))
    await desk.type("/commit Work")
    assert "BEGIN SSH SIGNATURE" in git(project, "cat-file commit HEAD")


async def test_a_commit_made_while_the_editor_is_open_is_not_undone(desk, project):
    await desk.run(sed(5, "ours"))
    desk.server.script(Fail(400))

    def meanwhile(draft):
        sh(project, "echo mine >b; git commit -qm mine b")
        return "Typed"

    with pytest.raises(OmkError, match="changed meanwhile"):
        await desk.type("/commit", meanwhile)
    assert "No message could be drafted" in desk.user.heard
    await desk.type("/commit", lambda kept: kept)
    assert sides(project) == [["-line 5", "+ours"], [], []]


def test_print_mode(repository, configured, run_omk):
    write_json(repository / ".omk/settings.json", {"checks": {"test": "false"}})
    configured.script(bash(f"echo {TOKEN}x | head -c 40 >c"), "done")
    sh(repository, f"echo TOKEN={TOKEN} >.env; echo .env >.git/info/exclude")
    done = run_omk("--approve", "-p", "work", "/commit Work")
    assert done.returncode == 1 and "secret in c" in done.stderr and TOKEN not in done.stderr
    configured.script(bash("echo fine >c"), "done", "feat: c")
    done = run_omk("--approve", "-c", "-p", "mend", "/commit")
    assert done.returncode == 0 and "no check has run" in done.stderr
    assert done.stdout.startswith("Committed 1 file to main as ") and "feat: c" in done.stdout


async def test_a_secret_that_is_typed_into_the_draft_is_asked_about(desk, project):
    await desk.run("echo new >c")
    desk.server.script("feat: c")
    with pytest.raises(OmkError, match="secret in a commit message"):
        await desk.type("/commit", lambda draft: f"{draft} {TOKEN}", False)
    assert git(project, "rev-list --count HEAD") == "1"
    assert TOKEN not in desk.session.tree.path.read_text()
    await desk.type("/commit", lambda again: again.removesuffix(TOKEN))
    assert git(project, "log -1 --format=%B").strip() == "feat: c"
