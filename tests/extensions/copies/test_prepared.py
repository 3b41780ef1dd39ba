"""A copy for checks: what is in it, what it shares, and that nothing stale is left in it."""

import asyncio
import os
import sys

import pytest

from omk.api.services.copies import CopyUnavailable, SetupFailed, copies_folder
from tests.extensions.copies.conftest import GIT, commit, write
from tests.sessions.desk import sh, state
from tests.support.setup import ROOT


def slots():
    return sorted(copies_folder().glob("*/*"))


@pytest.mark.parametrize("repository", [True, False])
async def test_an_old_snapshot_runs_and_the_project_is_untouched(
    open_copies, project, way, repository
):
    write(project, {"a": "old\n", "gone": "here\n", "node_modules/x/i.js": "dep\n"})
    if repository:
        write(project, {".gitignore": "node_modules/\n"})
        commit(project)
    desk = await open_copies()
    old = await desk.snapshots.current()
    sh(project, "echo new > a; rm gone; echo b > b")
    before = state(project)
    script = f"cat a gone node_modules/x/i.js {project}/a; ls; echo 1 > a; rm node_modules/x/i.js"
    assert (await desk.check(old, script)).split() == [
        *("old", "here", "dep", "old"),
        *("a", "gone", "node_modules"),
    ]
    assert state(project) == before
    # The next use of the same folder has none of that.
    now = await desk.snapshots.current()
    assert await desk.check(now, "cat a b node_modules/x/i.js; test ! -e gone") == "new\nb\ndep"
    assert len(slots()) == 1


async def test_output_names_the_projects_paths_from_the_sessions_folder(open_copies, project, way):
    write(project, {"app/a": ""})
    commit(project)
    desk = await open_copies(cwd=project / "app")
    assert await desk.check(await desk.snapshots.current(), "pwd") == str(project / "app")


async def test_it_brings_what_is_named_and_what_an_install_wrote(open_copies, project):
    ignored = ".env\n*.key\nlocal/\ndist/\n_version.py\n*.egg-info/\n"
    write(project, {".gitignore": ignored, ".worktreeinclude": "\ufeff.env\r\nlocal/*.json\r\n"})
    write(project, {".env": "A=1", "other.key": "", "local/a.json": "", "local/b.txt": ""})
    write(project, {"dist/.env": "", "p/_version.py": "", "p.egg-info/PKG-INFO": ""})
    (project / "large.bin").write_bytes(b"x" * 11_000_000)
    desk = await open_copies()
    now = await desk.snapshots.current()
    listing = "find . -type f ! -name '.*e' | sort; echo more >> large.bin"
    brought = ["./.env", "./large.bin", "./local/a.json", "./p.egg-info/PKG-INFO"]
    assert (await desk.check(now, listing)).split() == [*brought, "./p/_version.py"]
    assert await desk.check(now, "wc -c < large.bin") == "11000000"
    assert await desk.check(now, "ls *.key local/*.txt", ignored_files=True) == (
        "local/b.txt\nother.key"
    )


async def test_no_bytecode_or_build_output_is_left_for_the_next_snapshot(open_copies, project):
    write(project, {"m.py": "x = 1\n", ".gitignore": "build/\n__pycache__/\n"})
    desk = await open_copies()
    one = await desk.snapshots.current()
    two = await desk.snapshots.amend(one, {"m.py": b"x = 2\n"})
    # With the same size and date, Python would take the old bytecode.
    run = f"touch -t 202001010000 m.py; {sys.executable} -c 'import m; print(m.x)'; mkdir build"
    code = f"unset PYTHONDONTWRITEBYTECODE; {run}; touch build/x; chmod 0 build"
    assert [await desk.check(x, code) for x in (one, two, one)] == ["1", "2", "1"]


async def test_build_output_in_a_snapshot_is_older_than_its_sources(open_copies, project):
    write(project, {"a.c": "", "z.o": ""})
    desk = await open_copies()
    await desk.check(await desk.snapshots.current(), "test a.c -nt z.o")


async def test_links_lead_to_the_copy_and_to_what_is_outside(open_copies, project, way):
    write(project, {"a": "old\n", "../shared": "shared\n"})
    sh(project, "ln -s $PWD/a absolute; ln -s a relative; ln -s ../shared outside")
    desk = await open_copies()
    old = await desk.snapshots.current()
    write(project, {"a": "new\n"})
    async with desk.copies.prepare(old, desk.ctx) as copy:
        result = await copy.run("cat absolute relative outside", desk.ctx, timeout=60)
        assert result.output.split() == ["old", "old", "shared"]
        assert await copy.snapshot() == old


async def test_variables_that_name_the_project_lead_to_the_copy(
    open_copies, project, way, monkeypatch
):
    write(project, {"lib/m.py": "print('old')", "bin/tool": "#!/bin/sh\necho old"})
    (project / "bin/tool").chmod(0o755)
    monkeypatch.setenv("PYTHONPATH", str(project / "lib"))
    monkeypatch.setenv("PATH", f"{project / 'bin'}:{os.environ['PATH']}")
    desk = await open_copies()
    old = await desk.snapshots.current()
    sh(project, "sed -i s/old/new/ lib/m.py bin/tool")
    assert await desk.check(old, f"tool; {sys.executable} -c 'import m'") == "old\nold"


async def test_scripts_that_name_the_project_lead_to_the_copy(open_copies, project, way):
    hard_coded = f"import sys; sys.path.insert(0, '{project}/lib'); import m"
    write(project, {"lib/m.py": "print('old')", "check.py": hard_coded, "a": "old\n"})
    write(project, {"check.sh": f"cd {project}; cat a", ".env": f"ROOT={project}"})
    write(project, {"read.py": f"print(open('{project}/a').read())"})
    write(project, {".gitignore": ".env", ".worktreeinclude": ".env"})
    commit(project)
    desk = await open_copies()
    copy = await desk.create()
    sh(project, "sed -i s/old/new/ lib/m.py a")
    script = f"{sys.executable} -B check.py; sh check.sh; . ./.env; cat $ROOT/a"
    script += f"; {sys.executable} read.py"
    assert (await copy.run(script, desk.ctx, timeout=60)).output.split() == ["old"] * 4
    assert await copy.snapshot() == copy.base
    await copy.run("echo ' b' >> check.sh; echo PYTHONPATH=src > new", desk.ctx, timeout=60)
    work = await copy.snapshot()
    assert await desk.snapshots.read(work, ["check.sh", "new"]) == {
        "check.sh": f"cd {project}; cat a b\n".encode(),
        "new": b"PYTHONPATH=src\n",
    }
    assert await copy.close(work) is None


@pytest.mark.parametrize("way", ["overlays"], indirect=True)
async def test_a_check_that_may_use_a_daemon_runs_at_the_copys_own_path(open_copies, project, way):
    write(project, {"check.sh": "./inner", "inner": '#!/bin/sh\n: docker run -v "$PWD":/src\n'})
    (project / "inner").chmod(0o755)
    desk = await open_copies()
    async with desk.copies.prepare(await desk.snapshots.current(), desk.ctx) as copy:
        for check, folder in (("true", project), ("sh check.sh", copy.path)):
            await copy.run(f"{check}; pwd > where", desk.ctx, timeout=60)
            assert (copy.path / "where").read_text() == f"{folder}\n"


@pytest.mark.parametrize("way", ["clones"], indirect=True)
async def test_a_python_that_cannot_be_redirected_is_refused(open_copies, project, way):
    write(project, {"a": ""})
    desk = await open_copies()
    with pytest.raises(CopyUnavailable, match="starts Python with -I or -E"):
        await desk.check(await desk.snapshots.current(), "python3 -B -I -m pytest")


async def test_a_copy_with_a_process_left_in_it_is_not_used_again(open_copies, project, way):
    stop = project.with_name("stop")
    write(project, {"a": ""})
    desk = await open_copies()
    now = await desk.snapshots.current()
    await desk.check(now, f"until test -e {stop}; do touch late; sleep 0.01; done >&- 2>&- &")
    await desk.check(now, f"sleep 0.1; touch {stop}; test ! -e late")


@pytest.mark.parametrize(
    "script",
    [
        "git init -q",
        "git init -q --object-format=sha256; git add .; git commit -qm 1",
        "git init -q; git add .; git commit -qm 1; git checkout -q --detach",
        "git init -q; git add .; git commit -qm 1; git update-index --split-index",
        "cd ..; git init -q main; cd main; git commit -qm 1 --allow-empty; rm ../project/a;"
        "git worktree add -q ../project",
        "git init -q; git add .; git commit -qm 1; git commit -qm 2 --allow-empty; mv .git ../o;"
        "git clone -q --depth 1 file://$PWD/../o ../c; mv ../c/.git .",
    ],
    ids=["unborn", "sha256", "detached", "split index", "linked worktree", "shallow"],
)
async def test_every_kind_of_repository(open_copies, project, script):
    write(project, {"a": "1\n"})
    sh(project, f"({script}); echo 2 > a")
    desk = await open_copies()
    assert await desk.check(await desk.snapshots.current(), "git status -s") in ("M a", "?? a")
    copy = await desk.create()
    script = "git status -s; git log --oneline; git show HEAD:a"
    result = await copy.run(script, desk.ctx, timeout=60)
    assert result.exit_code == 0 and result.output.endswith("\n2\n")
    assert "Uncommitted changes" in result.output.splitlines()[0]
    assert await copy.close() is None


async def test_a_check_has_the_repository_as_the_user_has_it(open_copies, project, way):
    write(project, {"a": "1\n"})
    commit(project)
    sh(project, f"git tag v1; echo 2 > a; {GIT} stash -q; echo 3 > a")
    desk = await open_copies()
    script = "git describe --tags; git status -sb; git show HEAD:a; git stash list"
    assert await desk.check(await desk.snapshots.current(), script) == "v1\n## main\n M a\n1"


async def test_copies_run_side_by_side(open_copies, project, way):
    write(project, {"n": "", "node_modules/x": ""})
    desk = await open_copies()
    base = await desk.snapshots.current()
    ids = [await desk.snapshots.amend(base, {"n": b"%d" % n}) for n in range(3)]
    script = "cat n > node_modules/x; sleep 0.2; cat node_modules/x"
    assert await asyncio.gather(*(desk.check(id, script) for id in ids)) == ["0", "1", "2"]
    assert len(slots()) == 3
    await desk.session.close()
    assert len(slots()) == (0 if way == "overlays" else 1)  # clones are worth keeping


async def test_a_new_dependency_reaches_a_warm_copy(open_copies, project, way):
    write(project, {"a": "", "node_modules/x": "1"})
    desk = await open_copies()
    now = await desk.snapshots.current()
    assert await desk.check(now, "ls node_modules") == "x"
    write(project, {"node_modules/y": "2"})
    assert await desk.check(now, "ls node_modules") == "x\ny"


def with_setup(command, log):
    return {"settings": {"workspace": {"setup": f"echo ran >> {log}; {command}"}}, "trust": True}


async def test_setup_runs_once_until_a_manifest_changes(open_copies, project, tmp_path, way):
    write(project, {"a": "1", "package.json": "{}", "node_modules/x": "x\n"})
    log = tmp_path / "log"
    desk = await open_copies(**with_setup("echo y > node_modules/y; touch .ready", log))
    one = await desk.snapshots.current()
    two = await desk.snapshots.amend(one, {"a": b"2"})
    for id in (one, two):
        assert await desk.check(id, "cat .ready node_modules/*") == "x\ny"
    assert log.read_text() == "ran\n"
    assert not (project / "node_modules/y").exists()
    await desk.check(await desk.snapshots.amend(two, {"package.json": b"{ }"}), "true")
    assert log.read_text() == "ran\nran\n"


async def test_what_setup_builds_is_built_again_for_other_sources(open_copies, project, tmp_path):
    write(project, {"a": "1", ".gitignore": "dist/\n"})
    log = tmp_path / "log"
    desk = await open_copies(**with_setup("mkdir dist; cat ? > dist/out", log))
    one = await desk.snapshots.current()
    two = await desk.snapshots.amend(one, {"a": b"2"})
    assert [await desk.check(x, "cat dist/out") for x in (one, one, two)] == ["1", "1", "2"]
    assert log.read_text() == "ran\nran\n"


async def test_a_check_cannot_alter_what_setup_installed(open_copies, project, tmp_path, way):
    write(project, {"a": "", "node_modules/x": ""})
    setup = "echo y > node_modules/y; mkdir .venv; echo z > .venv/z"
    desk = await open_copies(**with_setup(setup, tmp_path / "log"))
    now = await desk.snapshots.current()
    for file in ("node_modules/y", ".venv/z", "/dev/null"):
        assert await desk.check(now, f"cat node_modules/y .venv/z; echo ! >> {file}") == "y\nz"


async def test_an_untrusted_project_runs_no_setup(open_copies, project, tmp_path):
    write(project, {".omk/settings.json": '{"workspace": {"setup": "touch ran"}}'})
    options = with_setup("true", tmp_path / "log") | {"trust": False}
    desk = await open_copies(**options)
    await desk.check(await desk.snapshots.current(), "test ! -e ran")
    assert not (tmp_path / "log").exists()
    assert "workspace.setup does not run" in desk.user.heard


async def test_a_failed_setup_is_said_and_tried_again(open_copies, project, tmp_path):
    write(project, {"a": ""})
    log = tmp_path / "log"
    desk = await open_copies(**with_setup(f"echo no network; test $(wc -l < {log}) = 2", log))
    now = await desk.snapshots.current()
    with pytest.raises(SetupFailed, match=r"exited with code 1\.\nno network"):
        await desk.check(now, "true")
    await desk.check(now, "true")


async def test_without_snapshots_or_room_there_is_a_typed_error(open_copies, project):
    write(project, {"a": ""})
    desk = await open_copies()
    now = await desk.snapshots.current()
    copies_folder().write_text("")
    with pytest.raises(CopyUnavailable, match="Cannot make a copy in"):
        await desk.check(now, "true")
    off = await open_copies(settings={"checkpoints": {"enabled": False}})
    with pytest.raises(CopyUnavailable, match=r"checkpoints\.enabled is false"):
        await off.check(now, "true")


def test_nothing_loads_until_it_is_used(run_omk, configured, project):
    probe = "import sys\ndef activate(omk):\n omk.on('agent_settled')(lambda e, ctx: "
    probe += "print(*[x.__file__ for x in [*sys.modules.values()] if hasattr(x, '__file__')]))"
    write(project, {"probe.py": probe})
    configured.script("hi")
    done = run_omk("-p", "hi", "-e", "probe.py")
    files = (done.stdout + done.stderr).split()
    loaded = {x.rpartition("/")[2] for x in files if "/extensions/copies/" in x}
    assert loaded == {"__init__.py", "service.py", "settings.py"}


async def test_the_manuals_extension(open_desk, project, tmp_path):
    page = (ROOT / "docs" / "copies.md").read_text()
    write(tmp_path, {"before.py": page.split("```python\n")[1].split("```")[0]})
    write(project, {"a": "old\n"})
    desk = await open_desk(extensions=[tmp_path / "before.py"])
    await desk.run("echo new > a")
    await desk.type("/before cat a")
    assert desk.user.notices[-1] == "old\n"


async def test_only_new_dependencies_from_the_index_are_installed(open_copies, project):
    log = project.with_name("log")
    manifest = '[project]\nname = "shop"\ndependencies = [{}]\n[tool.uv.sources]\nOur_lib = {{}}\n'
    write(project, {".venv/bin/python": f'#!/bin/sh\necho "$@" >> {log}\n', ".venv/bin/pip": ""})
    write(project, {".venv/pyvenv.cfg": "", ".gitignore": ".venv\nold\n"})
    write(project, {"pyproject.toml": manifest.format('"a"'), "old/requirements.txt": "x"})
    (project / ".venv/bin/python").chmod(0o755)
    desk = await open_copies()
    now = await desk.snapshots.current()
    await desk.check(now, "true", ignored_files=True)
    assert not log.exists()
    more = manifest.format('"a", "b>=2", "our-lib", "shop[test]", "--pre"')
    await desk.check(await desk.snapshots.amend(now, {"pyproject.toml": more.encode()}), "true")
    assert log.read_text() == "-m pip install b>=2\n"
