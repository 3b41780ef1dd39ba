"""The actions that keybindings.json can bind, with their default keys."""

from typing import NamedTuple


class Binding(NamedTuple):
    """An action's default keys and its description."""

    keys: tuple[str, ...]
    description: str


def _bind(keys: str, description: str) -> Binding:
    return Binding(tuple(keys.split()), description)


ACTIONS = {
    "tui.input.submit": _bind("enter", "Send; while omk works, steer it"),
    "tui.input.newLine": _bind("shift+enter ctrl+j", "Start a new line"),
    "tui.input.tab": _bind("tab", "Complete a command or a path"),
    "tui.input.copy": _bind("ctrl+c", "Copy the selected text"),
    "tui.editor.cursorUp": _bind("up", "Up a line; at the top, the previous prompt"),
    "tui.editor.cursorDown": _bind("down", "Down a line; at the bottom, the next prompt"),
    "tui.editor.cursorLeft": _bind("left ctrl+b", "Left a character"),
    "tui.editor.cursorRight": _bind("right ctrl+f", "Right a character"),
    "tui.editor.cursorWordLeft": _bind("alt+left ctrl+left alt+b", "Left a word"),
    "tui.editor.cursorWordRight": _bind("alt+right ctrl+right alt+f", "Right a word"),
    "tui.editor.cursorLineStart": _bind("home ctrl+a", "To the start of the line"),
    "tui.editor.cursorLineEnd": _bind("end ctrl+e", "To the end of the line"),
    "tui.editor.jumpForward": _bind("ctrl+]", "Forward to the character typed next"),
    "tui.editor.jumpBackward": _bind("ctrl+alt+]", "Back to the character typed next"),
    "tui.editor.pageUp": _bind("pageup", "Up a page of a long message"),
    "tui.editor.pageDown": _bind("pagedown", "Down a page of a long message"),
    "tui.editor.deleteCharBackward": _bind("backspace", "Delete the character before"),
    "tui.editor.deleteCharForward": _bind("delete ctrl+d", "Delete the character after"),
    "tui.editor.deleteWordBackward": _bind("ctrl+w alt+backspace", "Cut the word before"),
    "tui.editor.deleteWordForward": _bind("alt+d alt+delete", "Cut the word after"),
    "tui.editor.deleteToLineStart": _bind("ctrl+u", "Cut to the start of the line"),
    "tui.editor.deleteToLineEnd": _bind("ctrl+k", "Cut to the end of the line"),
    "tui.editor.yank": _bind("ctrl+y", "Put back the last cut"),
    "tui.editor.yankPop": _bind("alt+y", "Swap what was put back for an older cut"),
    "tui.editor.undo": _bind("ctrl+-", "Undo"),
    "tui.editor.redo": _bind("alt+-", "Redo"),
    "tui.editor.historySearch": _bind("ctrl+r", "Search earlier prompts"),
    "app.interrupt": _bind("escape", "Stop the run and take back queued messages"),
    "app.clear": _bind("ctrl+c", "Clear the editor, or else stop the run; twice, quit"),
    "app.exit": _bind("ctrl+d", "Quit, if the editor is empty"),
    "app.suspend": _bind("ctrl+z", "Suspend to the shell"),
    "app.palette": _bind("f1 alt+x", "Open the command palette"),
    "app.message.followUp": _bind("alt+enter", "Send when omk has finished"),
    "app.message.sendNow": _bind("alt+i ctrl+enter", "Interrupt omk and send the message now"),
    "app.command.background": _bind("alt+j", "Move the running command to the background"),
    "app.permissions.cycle": _bind("alt+m", "Next permission mode"),
    "app.message.dequeue": _bind("alt+up", "Take back queued messages"),
    "app.editor.external": _bind("ctrl+g", "Edit the message in $VISUAL"),
    "app.clipboard.pasteImage": _bind("ctrl+v", "Paste an image or text from the clipboard"),
    "app.model.select": _bind("ctrl+l", "Choose a model"),
    "app.model.cycleForward": _bind("ctrl+p", "Next model"),
    "app.model.cycleBackward": _bind("ctrl+shift+p", "Previous model"),
    "app.thinking.cycle": _bind("shift+tab", "Next thinking level"),
    "app.thinking.toggle": _bind("ctrl+t", "Show or hide thinking"),
    "app.tools.expand": _bind("ctrl+o", "Unfold or fold all tool output"),
    "app.sidebar.toggle": _bind("ctrl+s", "Show or hide the sidebar"),
    "app.sidebar.focus": _bind("alt+s", "Move into the sidebar"),
    "app.changes.review": _bind("alt+r", "Review the changes"),
    "app.sessions.all": _bind("alt+a", "Open the dashboard of all live sessions"),
    "app.session.new": _bind("", "Start a new session"),
    "app.session.tree": _bind("", "Open the session tree"),
    "app.session.fork": _bind("", "Fork the session"),
    "app.session.resume": _bind("", "Resume a session"),
    "app.transcript.pageUp": _bind("pageup", "Scroll up a page"),
    "app.transcript.pageDown": _bind("pagedown", "Scroll down a page"),
    "app.transcript.top": _bind("ctrl+home", "Scroll to the top"),
    "app.transcript.bottom": _bind("ctrl+end", "Scroll to the bottom"),
    "app.transcript.previousPrompt": _bind("ctrl+up", "Scroll to the previous prompt"),
    "app.transcript.nextPrompt": _bind("ctrl+down", "Scroll to the next prompt"),
    "app.transcript.previousCall": _bind("shift+up", "Mark the previous tool call"),
    "app.transcript.nextCall": _bind("shift+down", "Mark the next tool call"),
    "app.transcript.fold": _bind("alt+o", "Unfold or fold the marked tool call"),
    "app.transcript.open": _bind("alt+g", "Open the marked call's file or sub-agent"),
    "app.transcript.search": _bind("alt+/ f3", "Search the transcript"),
    "tui.select.up": _bind("up", "Previous item"),
    "tui.select.down": _bind("down", "Next item"),
    "tui.select.pageUp": _bind("pageup", "Up a page"),
    "tui.select.pageDown": _bind("pagedown", "Down a page"),
    "tui.select.confirm": _bind("enter", "Choose"),
    "tui.select.cancel": _bind("escape ctrl+c", "Close"),
    "app.session.toggleNamedFilter": _bind("ctrl+n", "Only named sessions"),
    "app.session.togglePath": _bind("ctrl+p", "Show file paths"),
    "app.session.toggleSort": _bind("ctrl+s", "Next order"),
    "app.session.rename": _bind("ctrl+r", "Rename"),
    "app.session.delete": _bind("ctrl+d", "Delete"),
    "app.session.deleteNoninvasive": _bind("ctrl+backspace", "Delete, if nothing is typed"),
    "app.tree.foldOrUp": _bind("ctrl+left alt+left", "Fold, or go up a branch"),
    "app.tree.unfoldOrDown": _bind("ctrl+right alt+right", "Unfold, or go down a branch"),
    "app.tree.editLabel": _bind("shift+l", "Edit the label"),
    "app.tree.toggleLabelTimestamp": _bind("shift+t", "Show when labels were set"),
    "app.tree.filter.default": _bind("ctrl+d", "The default filter"),
    "app.tree.filter.noTools": _bind("ctrl+t", "Hide tool results"),
    "app.tree.filter.userOnly": _bind("ctrl+u", "Only your messages"),
    "app.tree.filter.labeledOnly": _bind("ctrl+l", "Only labelled entries"),
    "app.tree.filter.all": _bind("ctrl+a", "All entries"),
    "app.tree.filter.cycleForward": _bind("ctrl+o", "Next filter"),
    "app.tree.filter.cycleBackward": _bind("ctrl+shift+o", "Previous filter"),
    "app.models.save": _bind("ctrl+s", "Save the list"),
    "app.models.enableAll": _bind("ctrl+a", "Enable all"),
    "app.models.clearAll": _bind("ctrl+x", "Disable all"),
    "app.models.toggleProvider": _bind("ctrl+p", "Enable or disable a whole provider"),
    "app.models.reorderUp": _bind("alt+up", "Move up"),
    "app.models.reorderDown": _bind("alt+down", "Move down"),
    "app.review.next": _bind("n", "Next hunk, note or match"),
    "app.review.previous": _bind("p", "Previous hunk, note or match"),
    "app.review.nextFile": _bind("tab ] right", "Next file"),
    "app.review.previousFile": _bind("shift+tab [ left", "Previous file"),
    "app.review.down": _bind("down j", "Down a line"),
    "app.review.up": _bind("up k", "Up a line"),
    "app.review.pageDown": _bind("pagedown ctrl+d", "Down a page"),
    "app.review.pageUp": _bind("pageup ctrl+u", "Up a page"),
    "app.review.top": _bind("home g", "Top of the file"),
    "app.review.bottom": _bind("end shift+g", "End of the file"),
    "app.review.search": _bind("/", "Search the changes"),
    "app.review.seen": _bind("space", "Mark the file as seen"),
    "app.review.why": _bind("w", "Show the hunk's prompt"),
    "app.review.layout": _bind("t", "One column or two"),
    "app.review.revertHunk": _bind("x", "Revert the hunk"),
    "app.review.revertFile": _bind("shift+x", "Revert the file"),
    "app.review.undo": _bind("u", "Undo the last revert"),
    "app.review.edit": _bind("e", "Open the line in $EDITOR"),
    "app.review.select": _bind("v", "Select lines to comment on"),
    "app.review.comment": _bind("c", "Comment on the line"),
    "app.review.send": _bind("enter", "Send all comments"),
    "app.review.fix": _bind("f", "Have the finding fixed"),
    "app.review.dismiss": _bind("d", "Drop the finding or comment"),
    "app.review.scope": _bind("s", "Next scope"),
    "app.review.revision": _bind("shift+s", "Compare with a revision"),
    "app.review.reload": _bind("r", "Read the changes again"),
    "app.review.commit": _bind("shift+c", "Commit the session's changes"),
    "app.review.help": _bind("?", "List these keys"),
    "app.review.close": _bind("q", "Close the review"),
    "app.dashboard.down": _bind("down j", "Next session"),
    "app.dashboard.up": _bind("up k", "Previous session"),
    "app.dashboard.pageDown": _bind("pagedown", "Down a page"),
    "app.dashboard.pageUp": _bind("pageup", "Up a page"),
    "app.dashboard.attach": _bind("enter", "Attach; Ctrl+Z comes back"),
    "app.dashboard.reply": _bind("r", "Answer or send a message"),
    "app.dashboard.review": _bind("d", "Review its changes"),
    "app.dashboard.land": _bind("l", "Land its worktree"),
    "app.dashboard.finish": _bind("shift+l", "Land, then remove its worktree"),
    "app.dashboard.stop": _bind("s", "Stop it, or take it off the list"),
    "app.dashboard.new": _bind("n", "New task in a worktree"),
    "app.dashboard.newHere": _bind("shift+n", "New task in the main checkout"),
    "app.dashboard.search": _bind("/", "Search the sessions"),
    "app.dashboard.help": _bind("?", "List these keys"),
    "app.dashboard.close": _bind("q", "Close the dashboard"),
}

MAIN_SECTIONS = ("Editor", "App", "Transcript")
"""Their keys are all live while the user types a message."""

_SECTIONS = (
    (("tui.select.",), "Lists"),
    (("tui.",), "Editor"),
    (("app.transcript.",), "Transcript"),
    (("app.session.toggle", "app.session.rename", "app.session.delete"), "Session picker"),
    (("app.tree.",), "Session tree"),
    (("app.models.",), "Scoped models"),
    (("app.review.",), "Review"),
    (("app.dashboard.",), "Dashboard"),
)

SHARING = (
    {"tui.input.copy", "app.clear"},
    {"tui.editor.deleteCharForward", "app.exit"},
    {"tui.editor.pageUp", "app.transcript.pageUp"},
    {"tui.editor.pageDown", "app.transcript.pageDown"},
)
"""Pairs that can have one key, because the first acts only when it has something to act on."""


def section(action: str) -> str:
    return next((name for starts, name in _SECTIONS if action.startswith(starts)), "App")


def older_ids() -> dict[str, str]:
    """The ids of earlier OMK releases, each with the id that it has now."""
    older = {
        "cycleThinkingLevel": "app.thinking.cycle",
        "toggleThinking": "app.thinking.toggle",
        "cycleModelForward": "app.model.cycleForward",
        "cycleModelBackward": "app.model.cycleBackward",
        "selectModel": "app.model.select",
        "expandTools": "app.tools.expand",
        "externalEditor": "app.editor.external",
        "newSession": "app.session.new",
        "toggleSessionNamedFilter": "app.session.toggleNamedFilter",
        "toggleSessionPath": "app.session.togglePath",
        "toggleSessionSort": "app.session.toggleSort",
        "renameSession": "app.session.rename",
        "deleteSession": "app.session.delete",
        "deleteSessionNoninvasive": "app.session.deleteNoninvasive",
    }
    bare = ("interrupt", "clear", "exit", "suspend", "followUp", "dequeue", "pasteImage")
    for action in ACTIONS:
        group, _, last = action.rpartition(".")
        if section(action) == "Editor" or last in (*bare, "tree", "fork", "resume"):
            older[last] = action
        elif group in ("tui.select", "app.tree"):
            older[group[4:] + last[0].upper() + last[1:]] = action
    return older
