"""Prints what the redactor hides in repositories' tracked files, for a person to judge.

python -m tests.bench.false_hits REPOSITORY...
"""

import subprocess
import sys
from pathlib import Path

from omk.system.secrets.files import SecretFiles
from omk.system.secrets.redactor import Redactor


def survey(root):
    redactor = Redactor(files=SecretFiles(root, root))
    redactor.refresh()
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=root, text=True).split("\0")
    files = lines = hits = 0
    for name in names:
        if not (root / name).is_file() or b"\0" in (data := (root / name).read_bytes()):
            continue
        text = data.decode(errors="replace")
        files, lines = files + 1, lines + text.count("\n")
        for start, _, secret in redactor.spans(text):
            hits += 1
            line = text.count("\n", 0, start) + 1
            print(f"{name}:{line}: {secret.name} {secret.value[:12]}…")
    print(f"{root.name}: {hits} hits in {files:,} files, {lines:,} lines")


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        survey(Path(folder).resolve())
