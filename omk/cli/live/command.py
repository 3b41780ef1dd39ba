"""The subcommands that list and reach live sessions."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence

from omk.errors import OmkError
from omk.live import client, records
from omk.live.client import Connection, SessionEnded
from omk.live.protocol import Done, Notice, Wait
from omk.live.records import LiveSession, Outcome, find_session
from omk.system.text import printable

_ID_HELP = "as `omk ps` shows it, or its start"


def main(argv: Sequence[str]) -> int:
    from omk.cli.args import SUBCOMMANDS

    name = argv[0]
    parser = argparse.ArgumentParser(f"omk {name}", description=SUBCOMMANDS[name][1])
    if name == "ps":
        from omk.cli.live.listing import print_sessions

        parser.add_argument("--json", action="store_true", help="print a JSON list")
        return print_sessions(as_json=parser.parse_args(argv[1:]).json)
    parser.add_argument("id", help=_ID_HELP)
    if name == "send":
        parser.add_argument("text", nargs=argparse.REMAINDER, help="the message, or - for stdin")
    options = parser.parse_args(argv[1:])
    record = find_session(options.id)
    if name == "attach":
        return _attach(record)
    if name == "send":
        client.send(record, _message(options.text))
    elif name == "stop":
        client.stop(record)
    else:
        return _print_outcome(_wait(record))
    return 0


def _attach(record: LiveSession) -> int:
    from omk.live.attaching import Attachment, require_terminal
    from omk.view.terminal.modes import everything_off

    require_terminal(record.id)
    attachment = Attachment(record)
    signal.signal(signal.SIGTERM, lambda *_: attachment.leave())
    with attachment.signals():
        released = attachment.run(everything_off())
    if released.message:
        print(printable(released.message), file=sys.stderr)
    return released.exit_code


def _message(words: list[str]) -> str:
    words = words[1:] if words[:1] == ["--"] else words
    data = sys.stdin.buffer.read() if words == ["-"] else os.fsencode(" ".join(words))
    if not data.strip():
        raise OmkError('There is no message. Give one, as in omk send ID "use tabs".')
    return data.decode(errors="replace")


def _wait(record: LiveSession) -> Outcome:
    try:
        with Connection(record.id) as connection:
            connection.send(Wait(), patient=True)
            for reply in connection.replies():
                if isinstance(reply, Notice):
                    print(printable(reply.text), file=sys.stderr, flush=True)
                elif isinstance(reply, Done) and reply.outcome:
                    return reply.outcome
    except SessionEnded:
        pass
    client.wait_for_end(record.id, 10)
    last = records.read_session(record.id)
    records.mark_seen(record.id)
    if last is None:
        raise SessionEnded(record.id)
    return last.outcome or Outcome()


def _print_outcome(outcome: Outcome) -> int:
    if outcome.verdict:
        print(printable(outcome.verdict), file=sys.stderr)
    if outcome.answer:
        print(printable(outcome.answer) if sys.stdout.isatty() else outcome.answer)
    if outcome.error:
        print(f"Error: {printable(outcome.error)}", file=sys.stderr)
    return outcome.exit_code
