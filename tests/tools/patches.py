"""Patches for tests, and random ones with the text that they should give."""

from tests.support.server import Call


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def apply_patch(*lines):
    return Call("apply_patch", input=patch(*lines))


def random_update(chance):
    """A file's lines, the hunks of an update, and the lines after it. Some lines repeat."""
    common = ["", "}", "    return x", "-- a", "+ b", "@@ c", "*** d", "é “q”"]
    old = [chance.choice([f"    line {n}", f"def f{n}():", *common[: n % 9]]) for n in range(40)]
    new, hunks, done = [], [], 0
    for start in sorted(chance.sample(range(2, 38, 7), chance.randint(1, 4))):
        end = start + chance.randint(0, 2)
        added = [chance.choice([*common, "new"]) for _ in range(chance.randint(end == start, 3))]
        above = [x for x in old[done + 2 : start - 2] if x.startswith("def")]
        hunks.append(f"@@ {above[-1]}" if above and chance.random() < 0.5 else "@@")
        hunks += [f" {x}" for x in old[start - 2 : start]] + [f"-{x}" for x in old[start:end]]
        hunks += [f"+{x}" for x in added] + [f" {x}" for x in old[end : end + 2]]
        new += old[done:start] + added
        done = end
    return old, hunks, new + old[done:]
