"""Draws the dashboard's list, and the details of the highlighted session."""

from omk.live.records import LiveSession, Question
from omk.system.text import dollars, one_line, plural, printable
from omk.system.wording import listed
from omk.view.dashboard.board import GROUPS, Board, name_of, project_of
from omk.view.text.ages import age
from omk.view.text.line import cut, flowed, joined, padded, spread
from omk.view.text.rows import Run, cells, wrap

_STATE_WIDTH = 11
_MAX_PROJECT_WIDTH = 14
_MAX_NAMED = 3


def heading(board: Board, today: float, cap: float | None, starting: int) -> list[Run]:
    spent = dollars(today) + (f" of {dollars(cap)}" if cap else "")
    is_spent = cap is not None and today >= cap
    facts = [
        [(plural(len(board.all), "session"), "text")],
        [(f"{spent} today", "error" if is_spent else "muted")],
    ]
    if starting:
        facts.append([(f"{starting} starting", "accent")])
    if board.query:
        facts.append([(f'{len(board.shown)} with "{board.query}"', "warning")])
    return [(" OMK//CONTROL   ", "bold accent"), *joined(facts, " · ")]


def session_rows(
    board: Board, top: int, height: int, width: int, own: str | None
) -> list[list[Run]]:
    """`own` is the id of the session whose app shows the dashboard."""
    shown = board.shown
    project_width = min(max(cells(project_of(x)) for x in shown), _MAX_PROJECT_WIDTH)
    name_width = min(max(cells(one_line(name_of(x))) for x in shown), max(width // 4, 12))
    rows = []
    for index, session in enumerate(shown[top : top + height], top):
        label, style = GROUPS[session.state]
        opens_group = index == top or shown[index - 1].state != session.state
        left = [
            (" ", ""),
            *padded([(label if opens_group else "", style)], _STATE_WIDTH),
            *padded([(project_of(session), "muted")], project_width),
            ("  ", ""),
            *padded([(one_line(name_of(session)), "bold text")], name_width),
            (" ≈ " if board.overlaps(session) else "   ", "warning"),
            ("this session" if session.id == own else "", "accent"),
            (" · " if session.id == own and _activity(session) else "", "accent"),
            (_activity(session), "text" if session.state == "waiting" else "muted"),
        ]
        since = age(int(session.since * 1000)).removesuffix(" ago")
        cost = dollars(session.cost, session.unpriced)
        right = [(f" {since:>3}", "dim"), (f" {cost:>7} ", "muted")]
        fill = "on:selectedBg" if index == board.index else ""
        rows.append(padded(spread(left, right, width), width, fill))
    return rows


def about(board: Board, session: LiveSession, width: int) -> list[list[Run]]:
    """The lines above the preview."""
    place = [(session.id, "dim")]
    if session.pid is None:
        place.append((" · not running", "dim"))
    rows = [spread([(f" {one_line(session.title)}", "bold text")], [*place, (" ", "")], width)]
    for other, files in list(board.overlaps(session).items())[:_MAX_NAMED]:
        text = f" ≈ {one_line(other)} also changes {listed(files, _MAX_NAMED)}"
        rows.append(cut([(text, "warning")], width))
    return rows


def question_rows(
    question: Question, width: int, height: int, instead: str
) -> tuple[list[list[Run]], bool]:
    """Also returns whether all of it is in sight. If not, `instead` replaces the choices."""
    choices = [
        [(f"{number} ", "bold accent"), (one_line(label), "text")]
        for number, label in enumerate(question.choices, 1)
    ]
    text = [
        *_wrapped(question.title, "bold warning", width),
        *_wrapped(question.detail, "text", width),
    ]
    answers = flowed(choices, width - 2, "   ")
    # Several rows of several choices each are hard to read, so that is only to save room.
    one_each = [row for choice in choices for row in flowed([choice], width - 2, "")]
    if len(answers) > 1 and len(text) + len(one_each) + 1 <= height:
        answers = one_each
    is_whole = len(text) + len(answers) + 1 <= height
    if not is_whole or not (question.choices or question.takes_text):
        answers = [[(instead, "warning")]]
        text = text[: max(height - 2, 1)]
    return [*text, [], *([(" ", ""), *row] for row in answers)], is_whole


def ending_rows(session: LiveSession, width: int, height: int) -> list[list[Run]]:
    """For a session whose process has gone, and so cannot draw its own preview."""
    if session.outcome is None:
        return []
    answer = _wrapped(session.outcome.answer[-width * height :], "text", width)
    return [*answer, *_wrapped(session.outcome.error or "", "error", width)][-height:]


def _activity(session: LiveSession) -> str:
    if session.is_ready_to_land:
        return f"{plural(len(session.files), 'file')} · ready to land"
    return session.activity


def _wrapped(text: str, style: str, width: int) -> list[list[Run]]:
    lines = printable(text).expandtabs(4).strip().splitlines()
    return [[(" ", ""), *row.runs] for line in lines for row in wrap([(line, style)], width - 2)]
