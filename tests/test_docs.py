"""The manual agrees with the code, and its examples run."""

import re
import runpy
import sys

import pytest

from tests.support.process import run
from tests.support.server import Call
from tests.support.setup import ROOT
from tests.support.ui import ScriptedUI

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]


def examples(page):
    return re.findall(r"(?s)```python\n(.*?)```", (DOCS / page).read_text())


def test_generated_parts_are_current():
    pages = runpy.run_path(DOCS / "generate.py")["pages"]()
    stale = [name for name, text in pages.items() if (DOCS / name).read_text() != text]
    assert not stale, "run python docs/generate.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


@pytest.mark.parametrize(
    ("source", "printed"),
    list(zip(examples("embedding.md"), ["none\n", "[stock]\n12", "none\nnone\n"], strict=True)),
    ids=["prompt", "stream", "several"],
)
def test_the_library_examples(configured, project, source, printed):
    def reply(request):
        if request.tool_names == ["stock"] and not request.results:
            return Call("stock", item="bolts")
        return "".join(request.results) or "none"

    configured.fallback = reply
    done = run([sys.executable, "-W", "error", "-c", source], cwd=project)
    assert (done.stdout, done.stderr) == (printed, "")


async def test_the_extension_examples(make_session, server, tmp_path):
    files = [tmp_path / f"{name}.py" for name in ("first", "failures", "mode", "echo")]
    for file, source in zip(files, examples("extensions.md"), strict=True):
        file.write_text(source)
    server.script(Call("roll", sides=1), Call("write", path="uv.lock", content=""), "done")
    session = await make_session(extensions=files, ui=(ui := ScriptedUI()))
    await session.prompt("/entries")
    await session.prompt("go")
    assert server.last.results == ["1", "uv.lock is generated"] and ui.notices == ["0 entries"]
    await session.prompt("/mode")
    assert ui.notices[-1] == "guarded"
    server.script(Call("read", path="absent"), "done")
    await session.prompt("read")
    assert session.ctx.stored("failures") == ["read"] and len(ui.notices) == 2
    await session.ctx.set_model("echo/plain")
    assert await session.prompt("hello") == "hello"


def test_the_workflow_examples(run_omk, project):
    script, in_copies, judged, fake = examples("workflows.md")
    for name, source in {"plain.py": script, "repaired.py": script + fake}.items():
        (project / name).write_text(source)
        done = run_omk("workflow", "run", name, "--args", '["a.py"]', "--agent", "fake")
        assert done.stdout == '{"a.py":4}\n'
    for source, result in {in_copies: "true", judged: '"Not verified: '}.items():
        (project / "wf.py").write_text(source.replace("pytest -q", "test -e"))
        done = run_omk("workflow", "run", "wf.py", "--args", '"build"', "--agent", "fake")
        assert done.stdout.startswith(result)
