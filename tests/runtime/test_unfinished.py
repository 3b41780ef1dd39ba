"""Exit 0 means that the model gave a whole answer."""

import pytest

from omk import OmkError
from tests.support.request import ANTHROPIC
from tests.support.server import APIS, Call, Say

BAD = {
    "empty": (Say(""), "empty reply"),
    "blank": (Say(" \n"), "empty reply"),
    "only thinking": (Say(thinking="hm"), "empty reply"),
    "cut": (Say("half", finish="length"), "output limit"),
    "cut while thinking": (Say(thinking="hm", finish="length"), "before it began to answer"),
}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("case", BAD)
async def test_an_unfinished_reply_gets_one_more_try(make_session, configure, server, api, case):
    configure(api)
    server.fallback, cause = BAD[case]
    with pytest.raises(OmkError, match=cause):
        await (await make_session()).prompt("go")
    assert len(server.requests) == 2


@pytest.mark.parametrize("mode", [["-p"], ["--mode", "json"]])
def test_headless_modes_then_exit_1_with_the_cause(configured, run_omk, mode):
    configured.fallback = Say("")
    done = run_omk(*mode, "go")
    assert done.returncode == 1 and "mock/mock gave an empty reply" in done.stderr


def test_a_cut_answer_is_continued_and_printed_whole(configured, run_omk):
    configured.script(Say("one tw", finish="length"), "o three")
    done = run_omk("-p", "count")
    assert (done.returncode, done.stdout, done.stderr) == (0, "one two three\n", "")
    assert "one tw" in configured.last.text and "cut off" in configured.last.user_texts[-1]


async def test_a_cut_remark_before_more_work_is_not_part_of_the_answer(make_session, server):
    server.script(Say("First I", finish="length"), Call("bash", command="true"), "done")
    assert await (await make_session()).prompt("go") == "done"


async def test_a_good_turn_earns_another_try(make_session, server):
    server.script(Say(""), Call("bash", command="true"), Say(""), "done")
    assert await (await make_session()).prompt("go") == "done"


async def test_a_refusal_is_tried_again_once(make_session, configure, server):
    configure(ANTHROPIC)
    refusal = Say("I will n", finish="refusal")
    server.script(refusal, "fine", refusal, refusal)
    session = await make_session()
    assert await session.prompt("go") == "fine"
    with pytest.raises(OmkError, match="declined"):
        await session.prompt("again")
    assert len(server.requests) == 4
