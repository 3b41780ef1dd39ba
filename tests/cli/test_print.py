from tests.support.server import Call


def test_only_the_answer_goes_to_stdout(configured, project, run_omk):
    (project / "a.txt").write_text("forty-two\n")
    configured.script(Call("read", path="a.txt"), "It says 42.")
    done = run_omk("-p", "read it")
    assert (done.returncode, done.stdout, done.stderr) == (0, "It says 42.\n", "")
    assert "forty-two" in configured.last.text
