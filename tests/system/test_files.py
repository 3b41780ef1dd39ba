import os
import stat

import pytest

from omk.system.files import open_regular, write_safely
from tests.support.disk import disk_full_at


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_new_file_gets_its_folders_and_the_usual_mode(tmp_path):
    (tmp_path / "plain").touch()
    write_safely(tmp_path / "a/b/new", "é")
    assert (tmp_path / "a/b/new").read_bytes() == b"\xc3\xa9"
    assert mode(tmp_path / "a/b/new") == mode(tmp_path / "plain")


@pytest.mark.parametrize("linked", [False, True])
def test_the_mode_is_kept_unless_one_is_given(tmp_path, linked):
    file = tmp_path / "f"
    file.write_text("a longer text")
    file.chmod(0o751)
    os.utime(file, (0, 0))
    if linked:
        os.link(file, tmp_path / "h")
    write_safely(file, b"short")
    assert (file.read_bytes(), mode(file)) == (b"short", 0o751)
    assert file.stat().st_mtime > 0
    write_safely(file, b"", mode=0o600)
    assert (file.read_bytes(), mode(file)) == (b"", 0o600)


def test_a_dangling_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("target")
    write_safely(tmp_path / "link", b"x")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "target").read_bytes() == b"x"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_is_kept(tmp_path):
    file = tmp_path / "f"
    file.touch()
    os.chown(file, 1234, 1235)
    write_safely(file, b"x")
    assert (file.stat().st_uid, file.stat().st_gid) == (1234, 1235)


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("old_size", [10, 2_000_000])
def test_a_full_disk_leaves_the_file_as_it_was(tmp_path, linked, old_size):
    file = tmp_path / "f"
    file.write_bytes(b"o" * old_size)
    if linked:
        os.link(file, tmp_path / "h")
    names = sorted(tmp_path.iterdir())
    with pytest.raises(OSError, match="too large"), disk_full_at(1_000_000):
        write_safely(file, b"n" * 1_500_000)
    assert file.read_bytes() == b"o" * old_size
    assert sorted(tmp_path.iterdir()) == names


def test_a_pipe_is_refused_without_waiting_for_its_other_end(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(OSError, match="pipe"):
        write_safely(pipe, b"x")
    with pytest.raises(OSError, match="pipe"):
        open_regular(pipe)
    assert pipe.is_fifo()
