"""The results as one HTML page, which runs no script and loads nothing."""

from collections.abc import Iterable
from html import escape
from pathlib import Path

from omk.api import plural

from ..running.records import Trial
from .advice import advice
from .plot import COLOURS, plot
from .results import Results
from .table import HEADINGS, cells

_MARKS = {"passed": "✓", "failed": "✗", "error": "!", "void": "?", "unfinished": "·"}
_KEY = "✓ passed, ✗ failed. Not counted: ! an error, ? saw the solution, · unfinished."


def page(name: str, results: Results) -> str:
    plan = results.plan
    style = Path(__file__).with_name("page.css").read_text("utf-8")
    tries = "one try" if plan.repeat == 1 else f"{plan.repeat} tries"
    tests = "hidden" if plan.hide_tests else "given"
    parts = [
        "<h1>Models on your own work</h1>",
        _paragraphs(
            [f"{name}: {plural(len(plan.cases), 'case')}, {tries} of each, tests {tests}."]
        ),
        _paragraphs(results.warnings(), "warning"),
        _summary(results),
        _paragraphs(f"{x.name} is {x.flags}" for x in plan.variants if x.name),
        _paragraphs(advice(results), "advice"),
        _figure(results),
        "<h2>Each case</h2>",
        _cases(results),
        _paragraphs([_KEY]),
    ]
    body = "\n".join(filter(None, parts))
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>omk eval: {escape(name)}</title>\n<style>\n{style}</style>\n{body}\n</html>\n"
    )


def _summary(results: Results) -> str:
    lines = [_row(HEADINGS, "th")]
    for at, row in enumerate(results.rows):
        name, *figures = map(escape, cells(row))
        lines.append(_row([f"{_number(at)} {name}", *figures]))
    return _table(lines, "summary")


def _figure(results: Results) -> str:
    missing = [row.label for row in results.rows if row.cost_per_case is None]
    notes = [f"Not plotted, for want of a result or a price: {', '.join(missing)}."]
    if (picture := plot(results.rows)) is None:
        return _paragraphs(notes)
    caption = ["Up and to the left is better. A bar is the 95% interval."]
    return picture + _paragraphs([*caption, *notes] if missing else caption)


def _cases(results: Results) -> str:
    lines = [_row(["case", *map(_number, range(len(results.rows)))], "th")]
    for id, title in results.plan.cases.items():
        marks = ("".join(_mark(x) for x in row.trials if x.case == id) for row in results.rows)
        lines.append(_row([f"<code>{escape(id)}</code> {escape(title)}", *marks]))
    return _table(lines, "cases")


def _mark(trial: Trial) -> str:
    about = escape(f"{trial.state}: {trial.reason}" if trial.reason else trial.state)
    return f'<span class="{trial.state}" title="{about}">{_MARKS[trial.state]}</span>'


def _number(at: int) -> str:
    return f'<span class="badge c{at % COLOURS}">{at + 1}</span>'


def _table(rows: list[str], kind: str) -> str:
    return "\n".join([f'<div class="scroll"><table class="{kind}">', *rows, "</table></div>"])


def _row(markup: Iterable[str], tag: str = "td") -> str:
    return f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in markup)}</tr>"


def _paragraphs(texts: Iterable[str], kind: str = "note") -> str:
    return "\n".join(f'<p class="{kind}">{escape(text)}</p>' for text in texts)
