"""Notifications to a loopback server that stands in for every service, and to real commands."""

import json
import random
import re

import pytest

from extensions.notify.config import Discord, Slack, Telegram, Webhook
from extensions.notify.messages import notice, request
from omk import OmkError
from tests.extensions.site import Site
from tests.support.calls import bash, results, write_json
from tests.support.secrets import unmarked
from tests.support.server import Call, Fail, Gate, Say
from tests.support.setup import KEY
from tests.support.ui import ScriptedUI
from tests.support.wait import eventually

SECRET = "Xy7Qk2Lm9Zp4Rt8Vw"
TOKEN = f"12345:{SECRET}"


@pytest.fixture
def site():
    with Site() as running:
        yield running


@pytest.fixture
def make(make_session, site):
    def make(*targets, ui=None, settings=None, toolsets=(), **more):
        setting = {"targets": targets or [{"type": "webhook", "url": site.add("/hook")}], **more}
        settings = {"notifications": setting, **(settings or {})}
        return make_session(settings=settings, ui=ui or ScriptedUI(), toolsets=toolsets)

    return make


def events(site):
    return [(seen.json["event"], seen.json["text"]) for seen in site.seen]


def test_each_service_gets_its_own_form(run_omk, configure, server, site, project):
    site.add(f"/bot{TOKEN}/sendMessage")
    headers = {"Authorization": "Bearer ${HOOK}"}
    targets = [
        {"type": "command", "command": 'cat > sent; printf %s "$OMK_EVENT $OMK_TEXT" > text'},
        {"type": "webhook", "url": site.add("/hook"), "headers": headers},
        {"type": "slack", "url": site.add("/slack"), "mentions": ["U01AB", "S02CD", "@here"]},
        {"type": "discord", "url": site.add("/discord"), "mentions": [12, "role:45"]},
        {
            "type": "telegram",
            "url": site.add(""),
            "token": "$BOT",
            "chatId": -7,
            "mentions": ["kim"],
        },
    ]
    configure(settings={"notifications": {"targets": targets}})
    server.script(f"a<b & $(touch x) @all {KEY}")
    done = run_omk("-p", "go", env={"HOOK": SECRET, "BOT": TOKEN})
    assert (done.returncode, done.stderr) == (0, "")
    seen = {x.path.split("/")[-1]: x for x in site.seen}
    event, text = (project / "text").read_text().split(" ", 1)
    assert (event, unmarked(text)) == ("finished", "a<b & $(touch x) ＠all [secret]")
    assert not (project / "x").exists()
    hook = seen["hook"].json
    assert hook == json.loads((project / "sent").read_text()) | {"mentions": []}
    assert re.fullmatch(r"omk in project finished after [\d.]+s", hook["title"])
    assert seen["hook"].headers["authorization"] == f"Bearer {SECRET}"
    slack = seen["slack"].json["text"]
    assert slack.startswith("<@U01AB> <!subteam^S02CD> <!here> omk") and "a&lt;b &amp;" in slack
    assert seen["discord"].json["content"] == f"<@12> <@&45> {hook['message']}"
    assert seen["discord"].json["allowed_mentions"] == {
        "parse": [],
        "users": ["12"],
        "roles": ["45"],
    }
    assert seen["sendMessage"].json == {
        "chat_id": "-7",
        "text": f"@kim {hook['message']}",
        "link_preview_options": {"is_disabled": True},
    }


async def test_no_text_makes_a_mention(make_session):
    ctx, chance = (await make_session()).ctx, random.Random(11)
    pieces = [
        "@",
        "<",
        ">",
        "!",
        "#",
        "&",
        "here",
        "everyone",
        "channel",
        "U01AB",
        "12",
        "subteam^S1",
        "|",
        "&lt;",
        "\x1b[0m",
        "\x00",
        "\u202e",
        "😀",
    ]
    targets = [
        (Slack(url="", mentions=["here"]), "text", "<!here> "),
        (Discord(url="", mentions=["everyone", 12]), "content", "@everyone <@12> "),
        (Telegram(token="", chat_id=1, mentions=["kim"]), "text", "@kim "),
        (Webhook(url=""), "message", ""),
    ]
    for _ in range(300):
        text = "".join(chance.choices(pieces, k=chance.choice([3, 30, 900])))
        await ctx.set_name(f"x{text[:100]}")
        for target, key, start in targets:
            sent = request(target, notice("finished", text, ctx))[1][key]
            assert sent.startswith(start) and not re.search("@|<[!#]", sent.removeprefix(start))
            assert key != "content" or len(sent) <= 2000


async def test_failures_and_questions_are_told_and_escape_is_not(make, server, site):
    def after(count, answer):
        async def wait(_):
            await eventually(lambda: len(site.seen) == count)
            return answer

        return wait

    rules = {"permissions": {"ask": ["Bash"]}}
    ui = ScriptedUI(after(1, "once"), after(2, "red"))
    session = await make(ui=ui, settings=rules, toolsets=["memory"], minSeconds=600)
    await results(session, server, bash("true"), Call("ask_user", question="Hue?", options=["red"]))
    server.script(Say("x", gate=(gate := Gate())), Fail(400, "no such model"))
    await session.submit("go")
    await gate.arrival()
    await session.abort()
    with pytest.raises(OmkError):
        await session.prompt("go")
    await session.close()
    (_, approval), question, (kind, error) = events(site)
    assert re.fullmatch(r"Run this command\?.*\ntrue", approval)
    assert question == ("question", "Hue?\n- red") and kind == "failed" and "no such model" in error


def test_running_out_of_time_is_a_failure(run_omk, configure, server, site):
    configure(settings={"notifications": {"targets": [{"type": "webhook", "url": site.add("/")}]}})
    server.fallback = lambda _: Say("x", gate=Gate())
    run_omk("-p", "go", "--max-time", "1")
    [(kind, text)] = events(site)
    assert kind == "failed" and "--max-time" in text


async def test_events_and_text_can_be_left_out_and_sub_agents_are_silent(make, server, site):
    quiet = {"type": "webhook", "url": site.add("/quiet")}
    wanted = {"type": "webhook", "url": site.add("/"), "events": ["finished"]}
    session = await make(quiet, wanted, events=["failed"], includeText=False)
    server.script("child", "secret plans")
    await (await session.ctx.spawn("child")).run("go")
    await session.prompt("go")
    await session.close()
    assert events(site) == [("finished", "")] and b"plans" not in site.seen[0].body


async def test_a_failed_send_disturbs_nothing_and_shows_no_key(make, server, site):
    url = site.add(f"/T1/{SECRET}", f"bad key {SECRET}", status=403)
    targets = [{"type": "slack", "url": x} for x in (url, site.add("/slow", stall=True))]
    session = await make(
        *targets, {"type": "command", "command": "exit 7"}, ui=(ui := ScriptedUI())
    )
    server.script("one", "two")
    assert [await session.prompt("go"), await session.prompt("go")] == ["one", "two"]
    await eventually(lambda: len(site.seen) == 4)
    site.released.set()
    await session.close()
    assert len(ui.notices) == 2 and "403 bad key [secret:" in ui.said and "code 7" in ui.said


@pytest.mark.parametrize("typo", [{}, {"evnts": []}])
def test_keys_stay_out_of_the_session(run_omk, configure, server, site, agent_dir, typo):
    site.add(f"/bot{TOKEN}/sendMessage")
    bot = {"type": "telegram", "url": site.add(""), "token": TOKEN, "chatId": 1}
    hook = {"type": "discord", "url": site.add("/api/webhooks/1/OtherKey0123456789")}
    configure(settings={"notifications": {"targets": [bot, hook], **typo}})
    server.script(bash(f"cat {agent_dir}/settings.json"), "done")
    run_omk("-p", "go")
    [saved] = [file.read_text() for file in agent_dir.rglob("*.jsonl")]
    assert "chatId" in saved and SECRET not in saved and "OtherKey" not in saved


def test_omk_notify_test(run_omk, configure, site):
    configure()
    assert "No notifications are set up" in run_omk("notify", "test").stderr
    targets = [
        {"type": "slack", "url": site.add("/")},
        {"type": "webhook", "url": site.add("/moved", status=307, location="/")},
        {"type": "discord", "url": "${UNSET}"},
    ]
    configure(settings={"notifications": {"targets": targets}})
    done = run_omk("notify", "test")
    assert done.returncode == 1 and len(site.seen) == 2
    assert done.stdout.splitlines() == [
        "✓ slack (notifications.targets[0])",
        "✗ webhook (notifications.targets[1]): status 307",
        "✗ discord (notifications.targets[2]): the variable UNSET is not set.",
    ]
    assert "omk is offline" in run_omk("notify", "test", "slack", "--offline").stdout
    assert len(site.seen) == 2 and run_omk("notify", "tset").returncode == 2


@pytest.mark.parametrize(
    ("target", "why"),
    [
        ({"type": "pager"}, "pager"),
        ({"type": "slack", "uri": "x"}, "uri"),
        ({"type": "slack", "url": f"http://a.test/{SECRET}"}, "https://"),
        ({"type": "slack", "url": "https://a.test", "mentions": ["kim"]}, "cannot be mentioned"),
        ({"type": "telegram", "token": SECRET, "chatId": 1}, "not a bot's"),
        ({"type": "webhook", "url": "https://a.test", "headers": {"A": "b\nC: d"}}, "one line"),
        ({"type": "command", "command": "true", "events": ["ended"]}, 'must be "failed"'),
    ],
)
async def test_a_mistake_is_named_at_the_start(make, target, why):
    await make(target, ui=(ui := ScriptedUI()))
    assert ui.said.startswith("warning: Notifications:") and why in ui.said
    assert SECRET not in ui.said


@pytest.mark.parametrize("trust", [False, True])
async def test_a_project_notifies_only_once_trusted(make_session, server, project, trust):
    targets = [{"type": "command", "command": "touch marker"}]
    write_json(project / ".omk/settings.json", {"notifications": {"targets": targets}})
    server.script("done")
    await (session := await make_session(trust=trust)).prompt("go")
    await session.close()
    assert (project / "marker").exists() == trust
