"""Fuzzes omk's parsers: `python -m tests.stress.fuzz [--seed N] [--seconds N] [TARGET...]`.

It looks for exceptions, broken promises, hangs, and time that grows faster than the input.
"""

import argparse
import math
import os
import random
import re
import signal
import tempfile
import time
import traceback
import warnings
from collections import Counter
from itertools import chain
from pathlib import Path

from omk.system.shell import parse as shell
from tests.stress.mutation import every_value, mutate, pump
from tests.stress.targets import IN_OTHER_PROCESS, TARGETS, Bench
from tests.support.setup import scratch_environment

_HANG_SECONDS = 5
_SHORT, _LONG = 15_000, 60_000
# Four times the input takes four times as long if time is linear, and sixteen if it is square.
_WORST_GROWTH, _NOTICEABLE_SECONDS = 10, 0.3
_OWN_DEADLINES = {"shell": shell.MAX_SECONDS + 1}


class TooSlow(BaseException):
    """Not an `Exception`, so that no parser can swallow it."""


def inputs(name, seed):
    dice = random.Random(f"{name} {seed}")
    while True:
        yield mutate(dice, dice.choice(TARGETS[name][1]))


def check_growth(parse, of_length, noticeable):
    short, long = (_cpu_seconds(parse, of_length(length)) for length in (_SHORT, _LONG))
    if long > max(noticeable, _WORST_GROWTH * short):
        raise TooSlow(f"{short:.2f} s became {long:.2f} s")


def _cpu_seconds(parse, text):
    def hung(*_):
        raise TooSlow(f"over {_HANG_SECONDS} s")

    signal.signal(signal.SIGVTALRM, hung)
    signal.setitimer(signal.ITIMER_VIRTUAL, _HANG_SECONDS)
    start = time.process_time()
    try:
        parse(text)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return time.process_time() - start


def fuzz(name, seed, seconds, bench, *, exhaustive=False):
    """How many inputs were tried, and the shortest that fails in each place."""
    finds, spent, dice = {}, Counter(), random.Random(seed)

    def parse(text):
        TARGETS[name][0](text, bench)

    tried, mutants = 0, inputs(name, seed)
    if exhaustive:
        mutants, seconds = chain.from_iterable(map(every_value, TARGETS[name][1])), math.inf
    while spent.total() < seconds and (text := next(mutants, None)) is not None:
        tried, start = tried + 1, time.monotonic()
        # Half of the time goes to growth, which cannot be measured in another process.
        growing = spent[True] < spent[False] and not (exhaustive or name in IN_OTHER_PROCESS)
        try:
            if growing:
                of_length = pump(dice, dice.choice([text[:3000], *TARGETS[name][1]]))
                text = of_length(_LONG)
                check_growth(parse, of_length, _OWN_DEADLINES.get(name, 0) + _NOTICEABLE_SECONDS)
            else:
                _cpu_seconds(parse, text)
        except (Exception, TooSlow) as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [x for x in frames if "/lib/" not in x.filename and x.name != "hung"][-1]
            place = f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"
            if place not in finds or len(text) < len(finds[place][0]):
                finds[place] = text, str(error)[:200]
        spent[growing] += time.monotonic() - start
    return tried, finds


def _brief(text):
    return re.sub(r"(?s)(.{1,300}?)\1{9,}", lambda x: f"<{len(x[0]) // len(x[1])} of {x[1]}>", text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=140, help="for all targets together")
    parser.add_argument(
        "--every-value", action="store_true", help="try each odd value in each place of the JSON"
    )
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    options, found = parser.parse_args(), 0
    if unknown := set(options.targets) - TARGETS.keys():
        parser.error(f"no target {unknown.pop()}. Choose from {', '.join(TARGETS)}.")
    with tempfile.TemporaryDirectory() as folder, Bench(Path(folder)) as bench:
        environment = scratch_environment(folder)
        os.environ.clear()
        os.environ.update(environment)
        warnings.filterwarnings("ignore", "Possible (nested )?set")  # `re`, on a glob's `[a~~b]`
        for name in options.targets:
            seconds = options.seconds / len(options.targets)
            tried, finds = fuzz(name, options.seed, seconds, bench, exhaustive=options.every_value)
            print(f"{name}: {tried} inputs, {len(finds)} finds", flush=True)
            for place, (text, error) in finds.items():
                print(f"  {place}: {error!a}\n    {_brief(text)!a}", flush=True)
            found += len(finds)
    raise SystemExit(bool(found))


if __name__ == "__main__":
    main()
