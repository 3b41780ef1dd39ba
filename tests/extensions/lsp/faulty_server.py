"""A language server that calls the word BAD an error, and fails as the file `fault` says."""

import json
import os
import sys
import time
from pathlib import Path


def send(**message):
    body = json.dumps(message, ensure_ascii=False).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\nContent-Type: x\r\n\r\n%s" % (len(body), body))
    sys.stdout.flush()


def span(line, start=0, end=3):
    return {"start": {"line": line, "character": start}, "end": {"line": line, "character": end}}


def fail_if_told(method):
    fault, _, at = (Path("fault").read_text() if Path("fault").exists() else "").partition(" ")
    if at and at in method:
        Path("reached").touch()
        if fault == "crash":
            sys.exit("error: out of cheese")
        print({"hang": "", "babble": "noise " * 20_000}[fault], flush=True)
        time.sleep(600)


with Path("pids").open("a") as pids:
    print(os.getpid(), file=pids)
print("A wrapper's greeting.")
while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    message = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
    method, params = message.get("method", ""), message.get("params")
    fail_if_told(method)
    if method == "initialize":
        offers = dict.fromkeys(["hoverProvider", "renameProvider", "codeActionProvider"], True)
        send(id=message["id"], result={"capabilities": offers})
    elif method.endswith(("didOpen", "didChange")):
        lines = (params.get("contentChanges") or [params["textDocument"]])[0]["text"].split("\n")
        found = [{"range": span(n), "message": "BAD é"} for n, x in enumerate(lines) if "BAD" in x]
        about = {key: params["textDocument"][key] for key in ("uri", "version")}
        stale = about | {"version": 0, "diagnostics": [{"range": span(0), "message": "stale"}]}
        for published in (about | {"diagnostics": found}, stale):
            send(method="textDocument/publishDiagnostics", params=published)
    elif method.endswith("hover"):
        send(id=message["id"], result={"contents": "fine"})
    elif method.endswith(("rename", "codeAction")):
        send(id=message["id"], result=json.loads(Path("answer").read_text()))
