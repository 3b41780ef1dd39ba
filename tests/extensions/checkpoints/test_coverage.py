"""What a guard is told about files that no snapshot holds."""

import pytest

from tests.sessions.desk import sh

FILES = r"""git init -q; git init -q lib
printf '.env\n*.db\n*.pyc\nnode_modules/\nbuild/\ndata/\nmany/\nenv2/\nempty/\n' >.gitignore
mkdir -p src node_modules/x build data/__pycache__ many env2 empty ../other
touch src/a.py src/a.pyc .env small.db node_modules/x/i.js build/o data/a env2/pyvenv.cfg ../other/f
truncate -s 2M data.db data/big; truncate -s 11M video; ln -s ../other link
cd many; seq 600 | xargs touch"""


async def uncovered(desk, *names):
    found = await desk.snapshots.uncovered([desk.cwd / name for name in names])
    return [
        sorted(str(path).removeprefix(f"{desk.cwd}/") for path in paths)
        for paths in (found.lost, found.regenerable)
    ]


async def test_what_is_lost_is_told_from_what_can_be_made_again(desk):
    sh(desk.cwd, FILES)
    other = str(desk.cwd.parent / "other" / "f")
    for names, expected in {
        ("src/a.py", ".env", "small.db", "data/a", "missing", "empty", "link"): [[], []],
        ("src",): [[], ["src/a.pyc"]],
        ("build", "node_modules/x", "env2"): [[], ["build", "env2", "node_modules/x"]],
        ("data.db", "video"): [["data.db", "video"], []],
        ("data",): [["data/big"], ["data/__pycache__"]],
        ("many/7",): [["many/7"], []],
        ("lib", ".git/HEAD"): [[".git/HEAD", "lib/.git"], []],
        ("../other", "link/f"): [[other], []],
    }.items():
        lost, regenerable = await uncovered(desk, *names)
        assert [sorted(set(lost)), regenerable] == expected, names
    lost, _ = await uncovered(desk, ".")
    assert len(lost) == 20 and {".git", "data.db"} <= set(lost)


@pytest.mark.parametrize("limit", [{"enabled": False}, {"maxFiles": 1}])
async def test_without_snapshots_nothing_is_covered(open_desk, limit):
    desk = await open_desk(settings={"checkpoints": limit})
    sh(desk.cwd, "mkdir src build; touch src/a src/b build/o")
    assert await uncovered(desk, "src", "build") == [["src/a", "src/b"], ["build"]]
