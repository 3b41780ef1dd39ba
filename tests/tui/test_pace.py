"""Frames give way to work, on a clock that the test moves."""

from types import SimpleNamespace

import pytest

from omk.tui.transcript import pace


@pytest.mark.parametrize(
    ("share", "can_wait", "frames"), [(0.1, True, 30), (1, True, 6), (1, False, 30)]
)
def test_frames_in_a_second_of_changes(monkeypatch, share, can_wait, frames):
    now, timers, drawn = 100.0, [], []

    def call_later(seconds, function, *args):
        timers.append(timer := (now + seconds, function, args))
        return SimpleNamespace(cancel=lambda: timer in timers and timers.remove(timer))

    clock = SimpleNamespace(monotonic=lambda: now, process_time=lambda: now * share)
    loop = SimpleNamespace(call_later=call_later)
    monkeypatch.setattr(pace, "time", clock)
    monkeypatch.setattr(pace, "asyncio", SimpleNamespace(get_running_loop=lambda: loop))
    timer = pace.FramePace(lambda: drawn.append(now) or timer.drawing())
    for tick in range(1300):
        if tick < 1000:
            timer.request(can_wait=can_wait)
        now += 0.001
        if timers and timers[0][0] <= now:
            _, function, args = timers.pop()
            function(*args)
    assert drawn[0] < 100.002 and drawn[-1] >= 100.999
    assert abs(len(drawn) - frames) <= 1
