from textual import events
from textual.app import App

from omk.config.keys import Keymap
from omk.tui.editor.widget import Editor
from omk.view.theme import load_theme
from tests.support.wait import eventually


class Holder(App):
    def __init__(self):
        super().__init__()
        self.editor = Editor(Keymap(), load_theme())
        self.heard = []

    def compose(self):
        yield self.editor

    def on_key(self, event):
        self.heard.append(event.key)

    def on_editor_submitted(self, message):
        self.heard.append((message.text, message.follow_up))

    def on_editor_notice(self, notice):
        self.heard.append(notice.message)

    @property
    def rows(self):
        return [self.editor.render_line(y).text for y in range(self.editor.size.height)]


async def test_it_grows_sends_and_lets_other_keys_through():
    app = Holder()
    async with app.run_test(size=(30, 20)) as pilot:
        await pilot.press("A", "[", "shift+enter", "日", "escape")
        app.post_message(events.Paste("[/x]"))
        await eventually(lambda: "日[/x]" in "".join(app.rows))
        assert [row.strip("│ ") for row in app.rows[1:-1]] == ["A[", "日[/x]"]
        assert app.cursor_position == (8, 2)
        await pilot.press("alt+enter")
        await eventually(lambda: len(app.rows) == 3)
        assert app.heard == ["escape", ("A[\n日[/x]", True)]


async def test_the_mouse_places_the_cursor_copies_and_picks(make_session, project, program, home):
    program("pbcopy", f"cat > {home}/clip")
    (project / "one.txt").touch()
    (project / "two.txt").touch()
    app = Holder()
    async with app.run_test(size=(40, 20)) as pilot:
        app.editor.attach(await make_session())
        app.editor.text = "日本 text"
        await pilot.click(Editor, offset=(4, 1))
        await pilot.press("x")
        assert app.editor.text == "日x本 text"
        await pilot.mouse_down(Editor, offset=(8, 1))
        await pilot.hover(Editor, offset=(30, 1))
        await pilot.mouse_up(Editor, offset=(30, 1))
        await eventually(lambda: app.heard == ["Copied 4 characters."])
        assert (home / "clip").read_text() == "text"
        await pilot.press("@")
        await eventually(lambda: "two.txt" in app.rows[1])
        await pilot.click(Editor, offset=(3, 1))
        await eventually(lambda: app.editor.text == "日x本 @two.txt ")


async def test_a_subclass_takes_over_the_text_and_sees_keys_and_messages():
    class Shouting(Editor):
        def press(self, key, character=None):
            return self.perform("tui.editor.cursorLineStart") if key == "f2" else False

        def submit(self, text, images, follow_up):
            super().submit(text.upper(), images, follow_up)

    app = Holder()
    async with app.run_test() as pilot:
        old, new = app.editor, Shouting(Keymap(), load_theme())
        old.text = "quiet"
        new.take_over(old)
        await app.mount(new)
        await old.remove()
        new.focus()
        await pilot.press("f2")
        new.insert("be ")
        new.perform("tui.input.submit")
        await eventually(lambda: app.heard == [("BE QUIET", False)])
