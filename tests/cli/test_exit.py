"""What extensions have under way is finished when omk exits."""

import pytest

KINDS = {
    "a module's open file": """
log = open("out", "w")
def activate(omk):
    log.write("kept")
""",
    "a closure's open file": """
def activate(omk):
    log = open("out", "wb")
    omk.on("agent_end")(lambda event, ctx: log.write(b"kept") and None)
""",
    "an exit handler": """
import atexit, pathlib
def activate(omk):
    atexit.register(pathlib.Path("out").write_text, "kept")
""",
    "a thread": """
import pathlib, threading
def finish():
    threading.main_thread().join()
    pathlib.Path("out").write_text("kept")
def activate(omk):
    threading.Thread(target=finish).start()
""",
}


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_that_an_extension_writes_is_lost(kind, configured, run_omk, project, tmp_path):
    (tmp_path / "mine.py").write_text(KINDS[kind])
    configured.script("ok")
    done = run_omk("-e", tmp_path / "mine.py", "-p", "hi")
    assert (done.returncode, done.stderr) == (0, "")
    assert (project / "out").read_text() == "kept"
