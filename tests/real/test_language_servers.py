"""The lsp toolset against real `ty server` and typescript-language-server."""

import codecs
import json
import subprocess

import psutil
import pytest

from tests.real.programs import need
from tests.support.calls import bash, results
from tests.support.process import is_alive
from tests.support.server import Call
from tests.support.ui import ScriptedUI
from tests.support.wait import eventually

PYTHON = {
    "program": "ty",
    "suffix": "py",
    "lib": "def greet(name: str) -> str:\n    return name\n",
    "use": 'from lib import greet\ns = "é😀\u2028"; t = greet(s)\nold: int = "wrong"\n',
    "unimported": "def other() -> None: ...\n",
    "import": "import extra.other",
    "signature": ("name: str", "name: str, more: int"),
}
TYPESCRIPT = {
    "program": "typescript-language-server",
    "suffix": "ts",
    "lib": 'export function greet(name: string) {\n  return name + "x";\n}\n',
    "use": 'import { greet } from "./lib";\nlet s = "é😀\u2028", t = greet(s);\n'
    'let old: number = "wrong";\n',
    "unimported": "export function other() {}\n",
    "import": 'Add import from "./extra"',
    "signature": ("name: string", "name: string, more: number"),
}


class Work:
    """A project in which `use` calls `greet` of `lib`, with a byte order mark and CRLF."""

    def __init__(self, language, folder):
        need(language["program"])
        self.language, self.folder = language, folder
        self.lib, self.use, self.extra = (
            f"{x}.{language['suffix']}" for x in ("lib", "use", "extra")
        )
        self.used = codecs.BOM_UTF8 + language["use"].replace("\n", "\r\n").encode()
        folder.mkdir(exist_ok=True)
        (folder / "tsconfig.json").write_text(json.dumps({"compilerOptions": {"lib": ["es5"]}}))
        (folder / self.lib).write_text(language["lib"])
        (folder / self.use).write_bytes(self.used)

    def place(self, line, word):
        text = self.language["use"].split("\n")[line - 1]
        return f"{self.use}:{line}:{text.index(word) + 1}"

    def find(self, what, path, line):
        return Call("lsp_find", what=what, path=path, line=line, symbol="greet")

    def rename(self):
        return Call("lsp_rename", path=self.lib, line=1, symbol="greet", newName="hail")


@pytest.fixture(params=[PYTHON, TYPESCRIPT], ids=["ty", "typescript"])
def work(request, project):
    return Work(request.param, project)


@pytest.fixture
def start(make_session):
    def start(settings=None, **options):
        mine = {"with": ["lsp"], "lsp": {"editTimeout": 30}}
        return make_session(settings=mine | (settings or {}), **{"trust": True, **options})

    return start


async def test_looking_around(work, start, server):
    session = await start()
    references, definition, hover, outline, symbols, problems = await results(
        session,
        server,
        work.find("references", work.lib, 1),
        work.find("definition", work.use, 2),
        work.find("hover", work.use, 2),
        Call("lsp_symbols", path=work.lib),
        Call("lsp_symbols", query="greet"),
        Call("lsp_diagnostics"),
    )
    places = [row.split()[0] for row in references.split("\n")[1:]]
    assert places[1:] == [work.place(1, "greet"), work.place(2, "greet")]
    assert definition.startswith(f"greet has 1 definition:\n{places[0]} ")
    assert places[0].startswith(f"{work.lib}:1:")
    assert "greet(name: str" in hover
    assert outline.startswith("1-") and outline.endswith(" function greet")
    assert symbols.startswith(f"{work.lib}:1:") and "function greet" in symbols
    assert problems.startswith(f"1 error and 0 warnings in 2 files.\n{work.use}:3:")

    servers = psutil.Process().children(recursive=True)
    for process in psutil.Process().children():
        if is_alive(process.pid) and work.language["program"] in " ".join(process.cmdline()):
            process.kill()
    await eventually(
        lambda: "failed" in str(session.workspace.extensions.merged(lambda x: x.panels)["lsp"])
    )
    assert await results(session, server, work.find("hover", work.use, 2)) == [hover]
    servers += psutil.Process().children(recursive=True)
    await session.close()
    await eventually(lambda: not any(x.is_running() and x.status() != "zombie" for x in servers))


async def test_edits_report_the_errors_that_they_bring_in(work, start, server):
    old, new = work.language["signature"]
    broken, mended, callers, written = await results(
        await start(),
        server,
        Call("edit", path=work.use, oldText="greet(s)", newText="greet(1)"),
        Call("edit", path=work.use, oldText="greet(1)", newText="greet(s)"),
        Call("edit", path=work.lib, oldText=old, newText=new),
        Call("write", path=work.extra, content="missing()\n"),
    )
    assert f"finds 1 new error:\n{work.place(2, 's)')} error: " in broken
    assert mended == f"Successfully replaced 1 block(s) in {work.use}."
    assert f"finds 1 new error:\n{work.use}:2:" in callers
    assert f"finds 1 new error:\n{work.extra}:1:1 error: " in written


async def test_a_rename_follows_the_disk_and_can_be_undone(work, start, server, project):
    session = await start()
    (project / work.use).write_bytes(used := work.used + b"greet(1)\r\n")  # an old error
    await results(session, server, work.find("hover", work.lib, 1))
    await results(session, server, bash(f"cp {work.use} {work.extra}"))
    (said,) = await results(session, server, work.rename())
    assert said.startswith("Changed 3 files:") and "error" not in said
    for name in (work.use, work.extra):
        assert (project / name).read_bytes() == used.replace(b"greet", b"hail")
    await session.prompt("/undo")
    assert (project / work.use).read_bytes() == used
    (said,) = await results(session, server, work.find("references", work.lib, 1))
    assert said.startswith("greet has 7 references:")


async def test_a_rename_in_a_subfolder_reaches_the_whole_project(start, server, project):
    work = Work(PYTHON, project / "shop")
    (project / "pyproject.toml").write_text('[project]\nname = "shop"\n')
    (project / "main.py").write_text("from shop.lib import greet\n")
    subprocess.run(["git", "init", "-q"], check=True)
    await results(await start(cwd=work.folder), server, work.rename())
    assert (project / "main.py").read_text() == "from shop.lib import hail\n"


async def test_a_quick_fix_is_listed_and_applied(work, start, server, project):
    (project / work.extra).write_text(work.language["unimported"])
    (project / work.lib).write_text(work.language["lib"] + "other()\n")
    where = {"path": work.lib, "line": work.language["lib"].count("\n") + 1}
    listed, applied, problems = await results(
        await start(),
        server,
        Call("lsp_actions", **where),
        Call("lsp_actions", **where, apply=work.language["import"]),
        Call("lsp_diagnostics", path=work.lib),
    )
    assert work.language["import"] in listed.split("\n") and applied.startswith("Changed 1 file")
    assert problems == "0 errors and 0 warnings in 1 file."


async def test_a_refactoring_that_the_server_sends_back(start, server, project):
    work = Work(TYPESCRIPT, project)
    title = "Extract to function in module scope"
    await results(await start(), server, Call("lsp_actions", path=work.lib, line=2, apply=title))
    assert "function newFunction(name: string)" in (project / work.lib).read_text()


async def test_guards_hold_for_a_rename_and_for_references(start, server, project):
    work = Work(PYTHON, project)
    ui = ScriptedUI("once", None)
    session = await start({"permissions": {"defaultMode": "default"}}, ui=ui, trust=False)
    assert "No file was changed" in (await results(session, server, work.rename()))[0]
    assert len(ui.shown) == 2 and "+def hail(" in "".join(ui.shown)
    session = await start({"permissions": {"deny": ["Read(use.py)"]}})
    calls = work.find("references", work.lib, 1), Call("lsp_diagnostics"), work.rename()
    *looks, renamed = await results(session, server, *calls)
    assert all("use.py" not in x and "Denied files are left out" in x for x in looks)
    assert "Denied by the rule" in renamed
    assert (project / work.lib).read_text() == PYTHON["lib"]


async def test_a_sub_agent_has_a_server_for_its_own_folder(start, server, project, tmp_path):
    Work(PYTHON, project)
    work = Work(PYTHON, tmp_path / "other é")
    (link := tmp_path / "link").symlink_to(work.folder)
    ctx = (await start()).ctx
    looker = await ctx.spawn("looker", read_only=True)
    assert "read-only" in (await results(looker, server, work.rename()))[0]
    await results(await ctx.spawn("worker", cwd=link), server, work.rename())
    assert b"hail(s)" in (work.folder / work.use).read_bytes()
    assert (project / work.use).read_bytes() == work.used


async def test_a_server_works_in_the_sandbox_and_is_held_by_it(start, server, project, home):
    need("bwrap")
    work = Work(PYTHON, project)
    ty = {"command": ["sh", "-c", f"touch {home}/escaped; exec ty server"]}
    session = await start({"sandbox": "workspace", "lsp": {"servers": {"ty": ty}}})
    assert (await results(session, server, work.rename()))[0].startswith("Changed 2 files")
    assert not (home / "escaped").exists()
