"""Made-up secrets, put together here so that no scanner takes a test for a leak."""

import random
import re
import string
import subprocess


def made_up(seed, length=32, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def private_key(seed, kind="OPENSSH", lines=6):
    alphabet = string.ascii_letters + string.digits + "+/"
    body = [made_up(f"{seed}{line}", 64, alphabet) for line in range(lines)]
    body.append(made_up(seed, 22) + "==")
    return "\n".join(
        [f"-----BEGIN {kind} PRIVATE KEY-----", *body, f"-----END {kind} PRIVATE KEY-----\n"]
    )


def unmarked(texts):
    """With `[secret]` for each placeholder, whose mark differs from one home to the next."""
    if isinstance(texts, list):
        return [unmarked(text) for text in texts]
    return re.sub(r"\[secret:[\w.#-]+\]", "[secret]", texts)


def repository(folder, tracked, ignored=None):
    """A git repository with these files committed, and others that its .gitignore names."""
    ignored = ignored or {}
    rules = "".join(f"/{name}\n" for name in ignored) + ".env*\n!.env.example\n"
    for name, text in {".gitignore": rules, **tracked, **ignored}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for command in (["init", "-q"], ["add", "-f", ".gitignore", *tracked], ["commit", "-qm", "a"]):
        subprocess.run(["git", *command], cwd=folder, check=True)
