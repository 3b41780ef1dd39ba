"""The official conformance suite's client scenarios, with an omk session as the client.

The suite starts a command for each scenario. That command only hands the scenario to this
process, which saves importing the SDK each time.
"""

import asyncio
import json
import re
import sys

import pytest

from tests.extensions.mcp.conftest import browser, only_loopback, rig
from tests.real.programs import need
from tests.support.process import run

__all__ = ["browser", "only_loopback", "rig"]

UNSUPPORTED = "auth/cross-app-access-complete-flow"
# Its metadata names another issuer than the one it is served for, which the SDK rightly refuses.
WRONG_ISSUER = "auth/2025-03-26-oauth-metadata-backcompat"
RELAY = """
import json, os, socket, sys
told = [os.environ.get(f"MCP_CONFORMANCE_{name}") for name in ("SCENARIO", "CONTEXT")]
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as test:
    test.sendall(json.dumps([*told, sys.argv[2]]).encode() + b"\\n")
    test.recv(1)
"""


def entry(scenario, context, url):
    """What a user would write in mcp.json, given the scenario's credentials."""
    names = {
        "client_id": "clientId",
        "client_secret": "clientSecret",
        "private_key_pem": "privateKey",
        "signing_algorithm": "signingAlgorithm",
    }
    oauth = {names[key]: value for key, value in context.items() if key in names}
    if "client-credentials" in scenario:
        oauth["grantType"] = "client_credentials"
    if "cimd" in scenario:  # it serves as the client's id, and nobody fetches it
        oauth["clientMetadataUrl"] = "https://conformance-test.local/client-metadata.json"
    return {"type": "http", "url": url, "oauth": oauth}


async def use(rig, scenario, context, url):
    """Sign in if told to, agree to everything, and call each tool. Returns what came of it."""
    await rig.open({"s": entry(scenario, json.loads(context or "{}"), url)})
    rig.ui.answers += ["Send"] * 5
    numbers = {"a": 2, "b": 3} if scenario == "tools_call" else {}
    try:
        if "needs login" in rig.panel:
            await rig.command("/mcp login s")
        return "\n".join([rig.panel, *[await rig.call(name, **numbers) for name in rig.tools]])
    finally:
        await rig.session.close()


def failure(check):
    """Reconnecting too early is one. Reconnecting late only shows that the machine is busy."""
    late = (check.get("details") or {}).get("slightlyLate")
    return check["status"] in ("FAILURE", "WARNING") and not late


@pytest.mark.timeout(240)
async def test_client_scenarios(rig, browser, tmp_path):
    suite, waiting, outcomes = need("conformance"), asyncio.Queue(), {}
    results = tmp_path / "results"
    (relay := tmp_path / "relay.py").write_text(RELAY)

    async def serve():
        while True:
            reader, writer = await waiting.get()
            scenario, context, url = json.loads(await reader.readline())
            try:
                if scenario != UNSUPPORTED:
                    outcomes[scenario] = await use(rig, scenario, context, url)
            except Exception as error:  # judged below, with the suite's verdicts
                outcomes[scenario] = repr(error)
            writer.close()

    async with await asyncio.start_server(
        lambda *ends: waiting.put_nowait(ends), "127.0.0.1", 0
    ) as door:
        serving = asyncio.create_task(serve())
        command = f"{sys.executable} -IS {relay} {door.sockets[0].getsockname()[1]}"
        words = [suite, "client", "--suite", "all", "--timeout", 180_000, "--command", command]
        done = await asyncio.to_thread(run, [*words, "-o", results], timeout=200)
        serving.cancel()

    failed = {}
    for file in results.rglob("checks.json"):
        scenario = re.sub(r"-\d{4}-\d\d-\d\dT.*", "", str(file.parent.relative_to(results)))
        failed[scenario] = [check["id"] for check in json.loads(file.read_text()) if failure(check)]
    assert len(failed) == 26, done.stdout + done.stderr
    assert {name for name in failed if failed[name]} == {UNSUPPORTED, WRONG_ISSUER}, failed
    assert "different issuer" in outcomes[WRONG_ISSUER]
    assert outcomes["tools_call"].endswith("The sum of 2 and 3 is 5")
    unready = {name for name, outcome in outcomes.items() if not outcome.startswith("●")}
    assert unready == {WRONG_ISSUER, "auth/resource-mismatch", "auth/scope-retry-limit"}, outcomes
