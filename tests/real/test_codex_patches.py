"""omk's apply_patch against the one in the Codex program."""

import random
import shutil
import subprocess

from tests.real.programs import need
from tests.support.calls import results
from tests.tools.patches import apply_patch, patch, random_update


def files_in(folder):
    return {x.relative_to(folder): x.read_bytes() for x in folder.rglob("*") if x.is_file()}


async def test_both_make_the_same_files_of_one_patch(make_session, server, project, tmp_path):
    codex, chance, sections = need("codex"), random.Random(1), []
    for number in range(100):
        old, hunks, _ = random_update(chance)
        (project / f"f{number}").write_text("\n".join([*old, ""]))
        move = [f"*** Move to: moved/f{number}"] if number % 5 == 0 else []
        sections += [f"*** Update File: f{number}", *move, *hunks]
    (project / "gone").write_text("x\n")
    (project / "end").write_text("x\ny\nx\n")
    (project / "crlf").write_bytes("a \r\n“b”\r\n".encode())
    sections += ["*** Delete File: gone", "*** Add File: new/a b", "+1", "+"]
    sections += ["*** Update File: end", "@@", "-x", "+z", "*** End of File"]
    sections += ["*** Update File: end", "@@", "+last"]
    sections += ["*** Update File: crlf", "-a", '-"b"', "+c"]
    theirs = shutil.copytree(project, tmp_path / "theirs")
    subprocess.run([codex, "--codex-run-as-apply-patch", patch(*sections)], cwd=theirs, check=True)
    (said,) = await results(await make_session(), server, apply_patch(*sections))
    assert said.startswith("Changed")
    assert files_in(project) == files_in(theirs)
