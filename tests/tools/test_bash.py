import asyncio
import os
import signal
import tempfile
import tracemalloc
from pathlib import Path

import pytest

from omk.agent.tool import ToolError
from omk.ai.messages import text_of
from omk.tools.shell import MAX_SPILLED, Output, run_shell
from tests.support.process import is_alive
from tests.support.wait import eventually


@pytest.fixture(autouse=True)
def spill_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


async def failure(tools, command, **options):
    with pytest.raises(ToolError) as raised:
        await tools.result("bash", command=command, **options)
    return raised.value


async def test_endings(tools, project):
    assert await tools.text("bash", command="echo a; echo b >&2; pwd") == f"a\nb\n{project}\n"
    assert await tools.text("bash", command="true") == "(no output)"
    assert str(await failure(tools, "echo a; exit 3")) == "a\n\nCommand exited with code 3"
    assert str(await failure(tools, "kill -9 $$")).endswith("Command exited with code 137")
    assert str(await failure(tools, "sleep 60", timeout=0.1)).endswith("out after 0.1 seconds")


async def test_settings_and_the_bin_folder(tools, agent_dir):
    tools.ctx.settings.shell_path = "/bin/sh"
    tools.ctx.settings.shell_command_prefix = "X=1 # comment"
    text = await tools.text("bash", command="echo $0 $X ${PATH%%:*}")
    assert text == f"/bin/sh 1 {agent_dir}/bin\n"
    tools.ctx.settings.shell_path = "/no/shell"
    assert "Check the shellPath setting" in str(await failure(tools, "true"))


async def test_commands_that_cannot_start(tools, project):
    assert "null byte" in str(await failure(tools, "echo \0"))
    tools.ctx.cwd = project / "gone"
    assert "no longer exists" in str(await failure(tools, "true"))


async def test_nothing_waits_for_a_person(tools, monkeypatch):
    monkeypatch.setenv("EDITOR", "sleep 60;")
    assert await tools.text("bash", command="cat") == "(no output)"
    assert "/dev/tty" in str(await failure(tools, "read x </dev/tty"))
    commit = "git init -q && git commit --allow-empty"
    assert "empty commit message" in str(await failure(tools, commit, timeout=20))


@pytest.mark.parametrize("start", ["", "$(command -v setsid)"])
async def test_a_background_child_does_not_hold_the_call(tools, start):
    pid = int(await tools.text("bash", command=f"{start} sleep 60 & echo $!", timeout=20))
    assert is_alive(pid)
    os.kill(pid, signal.SIGKILL)


async def test_a_command_sees_a_file_written_earlier_in_its_batch(tools):
    _, text = await asyncio.gather(
        tools.result("write", path="f", content="x\n" * 500_000),
        tools.text("bash", command="wc -l <f"),
    )
    assert text.strip() == "500000"


async def test_binary_output_becomes_clean_text(tools):
    text = await tools.text("bash", command=r"printf 'a\0\377\355\240\200\033[2Jb\r\n'")
    assert text == "a\ufffd\ufffd\ufffd\ufffdb\n"


async def test_a_character_split_over_two_reads_survives(tools, project):
    pieces = []

    async def on_output(text):
        pieces.append(text)
        (project / "go").touch()

    command = r"printf 'a\342\202'; until [ -e go ]; do sleep 0.01; done; printf '\254'"
    result = await run_shell(command, project, tools.ctx.settings, on_output=on_output)
    assert (pieces, result.output) == (["a", "€"], "a€")


@pytest.mark.parametrize("count", [3000, 200_000])
async def test_long_output_keeps_the_tail_and_spills_the_whole(tools, count):
    result = await tools.result("bash", command=f"seq 1 {count} | cat")
    spill = Path(result.details["fullOutputPath"])
    text = text_of(result.content)
    assert text.startswith(f"{count - 1999}\n")
    assert text.endswith(f"[Showing lines {count - 1999}-{count} of {count}. Full output: {spill}]")
    assert spill.read_text() == "".join(f"{n}\n" for n in range(1, count + 1))
    assert spill.stat().st_mode & 0o777 == 0o600
    assert result.details["truncation"]["truncatedBy"] == "lines"


@pytest.mark.parametrize("writable", [True, False])
async def test_a_flood_takes_flat_memory_and_a_capped_file(tools, monkeypatch, writable):
    if not writable:
        monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")
    tracemalloc.start()
    try:
        endless = await failure(tools, "yes", timeout=0.5)
        result = await tools.result("bash", command="head -c 50000000 /dev/zero | tr '\\0' x")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20_000_000
    assert len(str(endless)) < 5000
    output, notice = text_of(result.content).split("\n\n")
    assert output == "x" * 51200
    if writable:
        assert notice.startswith("[Showing the last 50.0KB of line 1. First 32.0MB of 47.7MB: ")
        assert Path(result.details["fullOutputPath"]).stat().st_size == MAX_SPILLED
    else:
        assert "could not be saved: No such file" in notice


async def test_an_abort_ends_the_command_and_keeps_its_output(tools, project):
    output = Output()
    running = asyncio.create_task(
        run_shell("sleep 60 & echo $!; wait", project, tools.ctx.settings, output=output)
    )
    pid = int(await eventually(lambda: output.tail().content))
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not is_alive(pid)
    assert output.tail().content == f"{pid}\n"


async def test_progress_starts_empty_and_then_shows_the_output_so_far(tools, project):
    command = "echo one; until [ -e go ]; do sleep 0.01; done; echo two"
    running = asyncio.create_task(tools.text("bash", command=command))
    await eventually(lambda: len(tools.updates) == 2)
    assert [text_of(update.content) for update in tools.updates] == ["", "one\n"]
    (project / "go").touch()
    assert await running == "one\ntwo\n"
