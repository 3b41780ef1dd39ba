"""Makes the manual's pictures: plays the demos in the real app, and draws their screens."""

import asyncio
import os
import sys
from collections.abc import Callable
from html import escape
from pathlib import Path

from rich.cells import cell_len
from textual.app import App

from omk.cli.demo.command import scratch_project
from omk.cli.demo.dashboard import demo_sessions
from omk.cli.demo.script import read_script
from omk.cli.demo.tour import Demo
from omk.config.settings.definitions import Settings
from omk.live.records import live_sessions
from omk.tui.app import OmkApp
from omk.tui.dashboard import DashboardApp
from omk.view.theme import Theme, load_theme

SIZE = (120, 39)
DASHBOARD_SIZE = (120, 24)
REVIEW_SIZE = (120, 18)  # low, so that the README's commands fit on a screen with it
CELL_WIDTH, CELL_HEIGHT, MARGIN, TITLE_BAR = 8.4, 19, 12, 34
FONTS = "ui-monospace,'SF Mono',Menlo,Consolas,'DejaVu Sans Mono',monospace"

# Lines are drawn as paths, because a font's own leave gaps between rows. Each starts in the middle
# of its cell, and {x} and {y} are half a cell.
_LEFT, _RIGHT, _UP, _DOWN = "h-{x}h{x}", "h{x}h-{x}", "v-{y}v{y}", "v{y}v-{y}"
LINES = {
    "─": _LEFT + _RIGHT,
    "│": _UP + _DOWN,
    "├": _UP + _DOWN + _RIGHT,
    "┤": _UP + _DOWN + _LEFT,
    "┬": _LEFT + _RIGHT + _DOWN,
    "┴": _LEFT + _RIGHT + _UP,
    "┼": _LEFT + _RIGHT + _UP + _DOWN,
    "╭": "m{x} 0q-{x} 0-{x} {x}v{r}",
    "╮": "m-{x} 0q{x} 0 {x} {x}v{r}",
    "╰": "m{x} 0q-{x} 0-{x}-{x}v-{r}",
    "╯": "m-{x} 0q{x} 0 {x}-{x}v-{r}",
}
HEAVY_LINES = {"━": LINES["─"], "┃": LINES["│"]}


def picture(app: App[None], theme: Theme) -> str:
    """Unlike Textual's own export, it needs no web font and puts each letter in its cell."""
    columns, rows = app.size
    width, height = columns * CELL_WIDTH + 2 * MARGIN, rows * CELL_HEIGHT + TITLE_BAR + MARGIN
    fills, texts = [], []
    paths: dict[tuple[str, int], list[str]] = {}
    for y, strip in enumerate(app.screen._compositor.render_strips()):
        x, top = 0, TITLE_BAR + y * CELL_HEIGHT
        for text, style, _ in strip.simplify():
            ink = style.color.get_truecolor().hex if style and style.color else theme.foreground
            page = (
                style.bgcolor.get_truecolor().hex if style and style.bgcolor else theme.background
            )
            ink, page = (page, ink) if style and style.reverse else (ink, page)
            if page != theme.background:
                fills.append(
                    f'<rect x="{MARGIN + x * CELL_WIDTH:g}" y="{top}" fill="{page}" '
                    f'width="{cell_len(text) * CELL_WIDTH:g}" height="{CELL_HEIGHT}"/>'
                )
            letters = {}
            for letter in text:
                left = MARGIN + x * CELL_WIDTH
                if path := LINES.get(letter) or HEAVY_LINES.get(letter):
                    middle = f"M{left + CELL_WIDTH / 2:g} {top + CELL_HEIGHT / 2:g}"
                    paths.setdefault((ink, 1 if letter in LINES else 3), []).append(middle + path)
                elif letter != " ":
                    letters[f"{left:g}"] = letter
                x += cell_len(letter)
            if letters:
                face = ' font-weight="bold"' * bool(style and style.bold)
                face += ' font-style="italic"' * bool(style and style.italic)
                texts.append(
                    f'<text x="{" ".join(letters)}" y="{top + 14}" fill="{ink}"{face}>'
                    f"{escape(''.join(letters.values()))}</text>"
                )
    halves = {"x": CELL_WIDTH / 2, "y": CELL_HEIGHT / 2, "r": (CELL_HEIGHT - CELL_WIDTH) / 2}
    strokes = [
        f'<path d="{"".join(parts).format(**halves)}" stroke="{ink}" stroke-width="{weight}"/>'
        for (ink, weight), parts in paths.items()
    ]
    edge = theme.hex("borderMuted")
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:g} {height}" '
            f'font-family="{FONTS}" font-size="14">',
            f'<rect x=".5" y=".5" width="{width - 1:g}" height="{height - 1}" rx="10" '
            f'fill="{theme.background}" stroke="{edge}"/>',
            *(f'<circle cx="{24 + 18 * n}" cy="18" r="5.5" fill="{edge}"/>' for n in range(3)),
            '<g shape-rendering="crispEdges">',
            *fills,
            '</g><g fill="none">',
            *strokes,
            "</g>",
            *texts,
            "</svg>\n",
        ]
    )


async def play(project: Path) -> dict[str, str]:
    """The end of each of the demo's two prompts, and the review of both, by file name."""
    app = OmkApp(Demo(project, word_seconds=0).launch())
    async with app.run_test(size=SIZE) as pilot, asyncio.timeout(120):

        async def picture_when(condition: Callable[[], object]) -> str:
            while not condition():
                await pilot.pause(0.05)
            await pilot.pause(1.5)
            return picture(app, app.ui.theme)

        verified = await picture_when(lambda: app.ui.editor_text() and not app.session.running)
        await pilot.press("enter")
        compared = await picture_when(lambda: app.ui.dialogs.current)
        await pilot.press("escape")
        await pilot.resize_terminal(*REVIEW_SIZE)
        await picture_when(lambda: not (app.ui.dialogs.current or app.controls.is_busy))
        app.controls.submit("/diff session")
        await picture_when(lambda: app.ui.dialogs.current)
        await pilot.press(*["down"] * 4, "c", *"What about 1.234,50?", "enter")
        reviewed = await picture_when(lambda: app.ui.dialogs.current)
        return {"screenshot.svg": verified, "attempts.svg": compared, "review.svg": reviewed}


async def watch_dashboard(project: Path) -> str:
    """Once its sessions have come to rest, on the first that is verified."""
    app = DashboardApp(Settings(), project)
    async with app.run_test(size=DASHBOARD_SIZE) as pilot, asyncio.timeout(120):
        wanted = ["verified", "verified", "waiting", "working"]
        while sorted(session.state for session in live_sessions()) != wanted:
            await pilot.pause(0.2)
        await pilot.pause(1)
        await pilot.press(*["up"] * 3, "down", "down")
        await pilot.pause(1.5)
        return picture(app, load_theme())


def main() -> None:
    folder = Path(sys.argv[1]).resolve() if sys.argv[1:] else Path(__file__).resolve().parent
    path = os.environ["PATH"]
    os.environ.clear()  # nothing of the user's may show
    os.environ["PATH"] = path
    with scratch_project() as project:
        pictures = asyncio.run(play(project))
    with scratch_project() as project, demo_sessions(read_script(), project):
        pictures["dashboard.svg"] = asyncio.run(watch_dashboard(project))
    for name, svg in pictures.items():
        (folder / name).write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    main()
