"""Turns a valid input into a nearly valid one, or a very long one."""

import json

_PIECES = [
    *"\n\r\t \0\"'`\\/*#$@:;,.-|&<>(){}[]!=~?%09aé日🙂\u2028\ufeff\x0b\x85\udcff",
    *["\r\n", "\n\n", "---\n", "//", "/*", "*/", "${", "$(", "{{", "}}", "<<", "```", "**", ".."],
    *["\\ud800", "\\u0000", "\\U99999999", "\\x", "null", "NaN", "1e999", "9" * 30, "9" * 5000],
    *["&a ", "*a", "!!", "!!int ", "- ", "? ", "٣", "²", "[z-a]", "!!bool ", "!!timestamp ", "*a"],
]
_PAIRS = [
    *["()", "[]", "{}", ("( ", " )"), ("$(", ")"), ("${a:-", "}"), ('"$(', ')"'), ("{ ", "; }")],
    *[('{"a":', "}"), ("{a,", "}"), ("$((", "))"), ("<(", ")"), ("a | ", ""), ("a && ", "")],
]
_VALUES = [
    *[None, True, 0, -1, 1.5, 2**63, -(2**63), 10**400, 1e308, float("inf"), float("nan")],
    *["", " ", "x", "\ud800", "\0", "|", "a|b", "{", "1", "../x", "0000-00-00T00:00:00Z"],
    *[[], [None], [[]], ["x"], [{}], {}, {"type": "text"}, {"type": []}, {"error": {}}],
]


def mutate(dice, text):
    for _ in range(dice.choice([1, 1, 2, 3, 6])):
        text = dice.choice([_in_json, _in_json, _in_text, _in_text, _in_lines])(dice, text)
    return text


def every_value(text):
    """`text` with each value of its JSON objects replaced, in turn, by each odd one."""
    lines = text.split("\n")
    for index, line in enumerate(lines):
        before, brace, rest = line.partition("{")
        try:
            root = json.loads(brace + rest)
        except ValueError:
            continue
        for holder, key in list(_slots(root)):
            own = holder[key]
            for value in [*_VALUES, *_around(own)]:
                holder[key] = value
                yield "\n".join([*lines[:index], before + json.dumps(root), *lines[index + 1 :]])
            holder[key] = own


def _around(value):
    if not isinstance(value, str):
        return []
    return [f"{value}\n", f"{value}\0", f"-{value}", f"../../{value}", value + "x" * 300]


def pump(dice, text):
    """A function from a length to `text` with one part repeated until it is that long."""
    start = dice.randint(0, len(text))
    end = start + dice.choice([0, 1, 2, 3, 5, 10, 30])
    if dice.random() < 0.3:
        start, end = text.rfind("\n", 0, start) + 1, text.find("\n", start) + 1 or len(text)
        end += text.startswith("\n", end)
    part = text[start:end] or "".join(dice.choices(_PIECES, k=dice.randint(1, 2)))
    closing = ""
    if dice.random() < 0.2:
        (part, closing), start = dice.choice(_PAIRS), dice.choice([start, end])

    def of_length(length):
        times = length // len(part + closing)
        return text[:start] + part * times + text[start:end] + closing * times + text[end:]

    return of_length


def _in_text(dice, text):
    at, other = dice.randint(0, len(text)), dice.randint(0, len(text))
    piece = dice.choice(_PIECES)
    put = dice.choice(["", piece, piece, piece, piece[:9] * 1200, text[other : other + 20]])
    return text[:at] + put + text[at + dice.choice([0, 0, 0, 1, 1, 5, len(text)]) :]


def _in_lines(dice, text):
    lines = text.split("\n")
    line = dice.choice(lines)
    if dice.random() < 0.6:
        lines.remove(line)
    if dice.random() < 0.7:
        lines.insert(dice.randint(0, len(lines)), line)
    return "\n".join(lines)


def _in_json(dice, text):
    """Replace or drop one value on a line that holds a JSON object."""
    lines = text.split("\n")
    index = dice.choice([n for n, line in enumerate(lines) if "{" in line] or [0])
    before, brace, rest = lines[index].partition("{")
    try:
        root = json.loads(brace + rest)
        slots = list(_slots(root))
        holder, key = dice.choice(slots)
        other, other_key = dice.choice(slots)
        if dice.random() < 0.2:
            del holder[key]
        else:
            holder[key] = dice.choice(_VALUES) if dice.random() < 0.8 else other[other_key]
        lines[index] = before + json.dumps(root)
    except (ValueError, IndexError, RecursionError):
        return _in_text(dice, text)
    return "\n".join(lines)


def _slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])
