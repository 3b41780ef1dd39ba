"""Makes outside text safe to show, and writes numbers the way omk shows them."""

import math
import re

from omk.system.patterns import lazy_pattern

_ESCAPES = lazy_pattern(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # CSI
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # OSC and other strings
    r"|\x1b[ -/]*[0-~]"
)
# Controls other than tab and LF, bidirectional overrides, and lone surrogates.
_CONTROLS = lazy_pattern("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_TO_LINE_START = lazy_pattern(r"\x1b\[[01]?G")
_REDRAWN_LINE = lazy_pattern(r"^[^\n\r\x08]*+[\r\x08].*", re.MULTILINE)


def printable(text: str) -> str:
    """`text` without escape sequences or control characters. Tabs and line feeds stay."""
    return text if text.isprintable() else _CONTROLS.sub("", _ESCAPES.sub("", text))


def last_frames(text: str) -> str:
    """Printable, with only the last state of a line that was redrawn, as a progress bar is."""
    text = _TO_LINE_START.sub("\r", text).replace("\r\n", "\n")
    if "\r" in text or "\b" in text:
        text = _REDRAWN_LINE.sub(lambda line: _last_frame(line[0]), text)
    return printable(text)


def _last_frame(line: str) -> str:
    frames = (printable(_rubbed_out(frame)) for frame in reversed(line.split("\r")))
    return next((frame for frame in frames if frame.strip()), "")


def _rubbed_out(text: str) -> str:
    first, *rest = text.split("\b")
    kept = list(first) if rest else [first]
    for piece in rest:
        kept[-1:] = piece
    return "".join(kept)


def one_line(text: str) -> str:
    """Printable, with each run of white space as one space."""
    return " ".join(printable(text).split())


def short_count(number: float) -> str:
    """950, 8.2k, 200k, 1.0M."""
    if number < 1000:
        return str(round(number))
    if number < 9950:
        return f"{number / 1000:.1f}k"
    if number < 999_500:
        return f"{round(number / 1000)}k"
    return f"{number / 1e6:.1f}M"


def compacted_sizes(before: int, after: int | None) -> str:
    """Such as `from 23k to 9.1k tokens`."""
    to = "" if after is None else f" to {short_count(after)}"
    return f"from {short_count(before)}{to} tokens"


def short_size(size: int) -> str:
    """812B, 50.0KB, 1.2MB."""
    if size < 1024:
        return f"{size}B"
    if size >= 1024**3:
        return f"{size / 1024**3:.1f}GB"
    return f"{size / 1024:.1f}KB" if size < 1024**2 else f"{size / 1024**2:.1f}MB"


def short_time(seconds: float) -> str:
    """1.2s, 41s, 3m05s, 2h07m."""
    if seconds < 10:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def dollars(amount: float, unpriced: int = 0) -> str:
    """`unpriced` counts the requests that `amount` leaves out for want of a price."""
    if unpriced:
        return f"{dollars(amount)} + unknown" if amount else "unknown cost"
    if 0 < amount < 0.0005:  # which would round to nothing
        return f"${amount:.{-math.floor(math.log10(amount))}f}"
    return f"${amount:.3f}" if 0 < amount < 0.1 else f"${amount:.2f}"


def plural(count: int, noun: str) -> str:
    """A count with its noun, such as `1 file` or `1,200 files`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
