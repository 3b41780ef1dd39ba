"""Copies and worktrees of projects that real pip and npm have installed."""

import importlib.util
import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from omk.api.services.copies import CopyUnavailable
from tests.extensions.copies.conftest import commit, open_copies, open_desk, way, write
from tests.real.programs import need, need_modules
from tests.sessions.desk import sh, state
from tests.support.process import run
from tests.support.server import Call
from tests.support.setup import OMK

__all__ = ["open_copies", "open_desk", "way"]

PYPROJECT = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "shop"
version = "1"
scripts = {shop = "shop:main"}
"""
SHOP = "def main():\n    print('old')\n"
IMPORT = "-c 'import shop; shop.main()'"


@pytest.fixture
def project(tmp_path_factory, monkeypatch):
    """Always at one path, so that an install, which names that path, is needed only once."""
    place = tmp_path_factory.getbasetemp() / "installed" / "now"
    shutil.rmtree(place, ignore_errors=True)
    (place / "project").mkdir(parents=True)
    monkeypatch.chdir(place / "project")
    return place / "project"


def pip_project(project, layout="src", venv=".venv", editable="-e"):
    """For a flat layout setuptools installs an import hook, and for `src` a .pth file."""
    need_modules("pip", "setuptools")
    package = "src/shop" if layout == "src" else "shop"
    saved = project.parents[1] / f"{layout}-{Path(venv).name}{editable}"
    if not saved.exists():
        write(project, {"pyproject.toml": PYPROJECT, f"{package}/__init__.py": SHOP})
        write(project, {".gitignore": ".venv/\n.env\n*.egg-info/\n__pycache__/\nbuild/\n"})
        commit(project)
        # With no network, the new environment borrows pip and the build backend from this one.
        tools = Path(importlib.util.find_spec("pip").origin).parents[1]
        install = f"install -q --no-index --no-build-isolation {editable} ."
        sh(project, f"{sys.executable} -m venv --without-pip {venv}")
        sh(project, f"PYTHONPATH={tools} {venv}/bin/python -m pip {install}; cp -a .. {saved}")
    else:
        sh(project, f"cp -a {saved}/. ..")
    return project / package


def npm_project(project):
    need("npm")
    workspace = {"name": "app", "workspaces": ["packages/*"], "scripts": {"test": "node test.js"}}
    library = {"name": "lib", "version": "1.0.0", "bin": {"lib": "cli.js"}}
    write(project, {"package.json": json.dumps(workspace), ".gitignore": "node_modules\n"})
    write(project, {"packages/lib/package.json": json.dumps(library)})
    write(project, {"packages/lib/index.js": "module.exports = 'old'"})
    write(project, {"packages/lib/cli.js": "#!/usr/bin/env node\nconsole.log(require('.'))"})
    write(project, {"test.js": "console.log(require('lib'))"})
    sh(project, "npm install --offline --no-audit --no-fund")
    commit(project)


@pytest.mark.parametrize("layout", ["src", "flat"])
async def test_an_editable_install_imports_the_copy(open_copies, project, way, layout):
    package = pip_project(project, layout)
    desk = await open_copies()
    old = await desk.snapshots.current()
    write(package, {"__init__.py": SHOP.replace("old", "new"), "later.py": ""})
    before = state(project)
    script = f"""
        .venv/bin/shop
        cd /; {project}/.venv/bin/python -I {IMPORT}
        . {project}/.venv/bin/activate; python {IMPORT}
        python -c 'import shop.later' 2> /dev/null || echo missing
        rm {project}/.venv/bin/shop
    """
    for _ in range(2):
        assert (await desk.check(old, script)).split() == ["old", "old", "old", "missing"]
    assert state(project) == before


@pytest.mark.parametrize("active", [True, False])
@pytest.mark.parametrize("layout", ["src", "flat"])
@pytest.mark.parametrize("way", ["overlays", "clones"], indirect=True)
async def test_so_does_an_environment_outside_the_project(
    open_copies, project, monkeypatch, way, layout, active
):
    package, python = pip_project(project, layout, "../env"), project.parent / "env/bin/python"
    write(project, {"check.sh": f"cd /; {python} {IMPORT}; ! {python} -c 'import shop.later' 2>&-"})
    write(project, {"Makefile": f"all:\n\t@cd /; PYTHONPATH=tests {python} {IMPORT}\n"})
    script = f"sh check.sh && {need('make')} && (cd /; PYTHONPATH=tests {python} {IMPORT})"
    if active:
        monkeypatch.setenv("PATH", f"{python.parent}:{os.environ['PATH']}")
        script += f" && python -I {IMPORT} && rm $(command -v shop)"
    desk = await open_copies()
    old = await desk.snapshots.current()
    write(package, {"__init__.py": SHOP.replace("old", "new"), "later.py": ""})
    assert set((await desk.check(old, script)).split()) == {"old"}
    assert sh(project, str(python.with_name("shop"))) == "new\n"


async def test_an_install_that_is_not_editable_is_never_taken_for_the_copy(open_copies, project):
    pip_project(project, editable="")
    desk = await open_copies()
    now = await desk.snapshots.current()
    assert await desk.check(now, ".venv/bin/shop") == "old"
    other = await desk.snapshots.amend(now, {"src/shop/__init__.py": b"1/0"})
    with pytest.raises(CopyUnavailable, match=r"has your own src/shop/__init__\.py installed"):
        await desk.check(other, ".venv/bin/shop")


async def test_a_linked_workspace_package_is_the_copys(open_copies, project, way):
    npm_project(project)
    # As `npm link` leaves it: the way back into the project is through a global folder.
    sh(project, "ln -s $PWD/packages/lib ../global; ln -s ../../global node_modules/linked")
    desk = await open_copies()
    old = await desk.snapshots.current()
    write(project, {"packages/lib/index.js": "module.exports = 'new'"})
    before = state(project)
    script = "npm test -s; node_modules/.bin/lib; node -p 'require(\"linked\")' 2>&1"
    assert (await desk.check(old, script)).split() == ["old"] * 3
    assert state(project) == before


@pytest.mark.parametrize("way", ["overlays", "clones"], indirect=True)
async def test_npm_ci_as_setup_leaves_the_users_packages_alone(open_copies, project, way):
    npm_project(project)
    write(project, {"node_modules/mine/index.js": ""})
    setup = {"workspace": {"setup": "npm ci --offline --no-audit --no-fund"}}
    desk = await open_copies(settings=setup, trust=True)
    before = state(project)
    now = await desk.snapshots.current()
    for _ in range(2):
        assert await desk.check(now, "node test.js; ls node_modules") == "old\nlib"
    assert state(project) == before


@pytest.mark.parametrize("sandbox", ["off", "workspace"])
def test_bisect_as_a_user_who_is_not_root(configured, run_omk, project, sandbox):
    package = pip_project(project)
    need("bwrap")
    configured.script(Call("bash", command="echo > notes"))
    configured.script(Call("bash", command=f"echo 1/0 > {package}/__init__.py"), "done")
    run_omk("-p", "break it")
    user = [need("unshare"), "--map-user=1000", "--map-group=1000"] if os.getuid() == 0 else []
    # Only a mount puts the check in the project's folder, and it has no privileges there.
    check = f'test $(id -u) != 0 && test "$PWD" = {project.parent}/pro"ject" && .venv/bin/shop'
    argv = [*user, OMK, "--sandbox", sandbox, "-c", "-p", f"/bisect {check}"]
    done = run(argv, env=dict(os.environ), cwd=project)
    assert "began to fail at step 2 of prompt 1" in done.stdout, done.stderr


def test_the_project_runs_in_a_worktree_on_its_own_code(configured, run_omk, project):
    pip_project(project)
    write(project, {".env": "PORT=1\n", ".worktreeinclude": "/.env\n", "other/.env": "no\n"})
    check = f"cat .env; ls other; .venv/bin/shop; python {IMPORT}; git status -s"
    change = Call("bash", command="sed -i s/old/new/ src/shop/__init__.py")
    configured.script(change, Call("bash", command=f"({check}) 2> /dev/null"), "done")
    active = {"PATH": f"{project}/.venv/bin:{os.environ['PATH']}", "VIRTUAL_ENV": project / ".venv"}
    run_omk("--worktree", "fix", "--approve", "-p", "go", env=active)
    tree = project / ".omk/worktrees/project-fix"
    assert configured.last.results[-1].split() == [
        "PORT=1",
        "new",
        "new",
        "M",
        "src/shop/__init__.py",
    ]
    assert sh(tree, ".venv/bin/shop") == "new\n"  # in the user's own shell too
    assert sh(project, ".venv/bin/shop") == "old\n"
    # A copy of the worktree's past has that code, and not the main checkout's.
    write(project, {"src/shop/__init__.py": "1/0"})
    bisect = f"/bisect python {IMPORT} | grep old"
    done = run_omk("--worktree", "fix", "--approve", "-c", "-p", bisect, env=active)
    assert "began to fail at step 1" in done.stdout
    sh(project, f"git -C {tree} checkout -q . && git worktree remove {tree}")


def test_a_worktree_gets_npms_links_and_setup_once_if_trusted(configured, run_omk, project):
    npm_project(project)
    setup = {"workspace": {"setup": "echo ran >> setup.log"}}
    write(project, {".omk/settings.json": json.dumps(setup)})
    tree = project / ".omk/worktrees/project-fix"
    for trust, runs in (("--no-approve", ""), ("--approve", "ran\n"), ("--approve", "ran\n")):
        configured.script("done")
        assert run_omk("--worktree", "fix", trust, "-p", "go").stdout == "done\n"
        assert sh(tree, "cat setup.log || true") == runs
    write(tree, {"packages/lib/index.js": "module.exports = 'new'"})
    assert sh(tree, "node test.js") == "new\n"


@pytest.mark.parametrize("kind", ["pyproject", "requirements", "npm"])
def test_an_attempt_can_add_a_dependency(run_omk, configured, project, monkeypatch, kind):
    if kind == "npm":
        npm_project(project)
        write(project, {"../package/package.json": '{"name": "plus", "version": "1.0.0"}'})
        write(project, {"../package/index.js": ""})
        sh(project.parent, "tar czf plus.tgz package")
        monkeypatch.setenv("npm_config_offline", "true")
        work, check = f"npm install {project.parent}/plus.tgz", "node -e 'require(\"plus\")'"
    else:
        pip_project(project)
        with zipfile.ZipFile(project.parent / "plus-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr("plus.py", "")
            wheel.writestr(
                "plus-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: plus\nVersion: 1"
            )
            wheel.writestr("plus-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr("plus-1.dist-info/RECORD", "")
        [site] = project.glob(".venv/lib/*/site-packages")
        (site / "pip").symlink_to(Path(importlib.util.find_spec("pip").origin).parent)
        (project / ".venv/bin/pip").touch()
        monkeypatch.setenv("PIP_NO_INDEX", "1")
        monkeypatch.setenv("PIP_FIND_LINKS", str(project.parent))
        work = "echo plus > requirements-dev.txt"
        if kind == "pyproject":
            work = "echo 'dependencies = [\"plus>=1\"]' >> pyproject.toml"
        check = ".venv/bin/python -c 'import plus'"
    configured.script(Call("bash", command=work), "Added.")
    configured.fallback = "Done."
    done = run_omk("-p", "--attempts", "1", "--until", check, "add plus", timeout=120)
    assert done.returncode == 0 and "Verified: " in done.stderr, done.stderr
    sh(project, check)
