"""Keeps the system prompt's list of skills within a share of the window.

Those that do not fit are found with `skill_search`, a tool that exists only while there are some.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Literal

from omk.agent.tool import Effects, Tool
from omk.ai.model import Model
from omk.api.tools import tool
from omk.config.resources.skills import Skill, list_for_model, listed_row, skills_heading
from omk.config.settings.store import SettingsStore
from omk.runtime.project import Project
from omk.runtime.spending.tokens import CHARS_PER_TOKEN, text_tokens
from omk.system.files import prompts_beside
from omk.system.wording import listed
from omk.tools.builtin import READING

SEARCH_TOOL = "skill_search"

Reach = Literal["listed", "by search", "not listed"]
"""How the model can learn of a skill."""

_UNKNOWN_WINDOW = 128_000
_SEARCH_TOKENS = 170
"""The heading, the note and the tool's definition, which come out of the share too."""
_MAX_DESCRIBED = 8
_MAX_NAMED = 40


class SkillList:
    """The division of one session's skills into those in the prompt and the rest."""

    def __init__(
        self, project: Project, settings: SettingsStore, model: Callable[[], Model | None]
    ) -> None:
        self._project = project
        self._settings = settings
        self._model = model
        self._divided: tuple[Sequence[Skill], int] | None = None
        """The skills and the room for which the fields below hold."""
        self._listed: dict[str, Skill] = {}
        self._text = ""
        self._unlisted = 0
        self._tools: list[Tool] = []

    def tools(self) -> list[Tool]:
        """The search tool, if it is needed."""
        self._divide()
        return self._tools

    def prompt(self, tools: Collection[str]) -> str:
        """The part of the system prompt, for a model that has the tools of these names."""
        if READING.isdisjoint(tools):  # it could not open a skill
            return ""
        self._divide()
        if self._unlisted and SEARCH_TOOL in tools:
            note = prompts_beside(__file__)("more_skills", count=self._unlisted)
            return f"{self._text or skills_heading()}\n{note}"
        return self._text

    def reach(self, tools: Collection[str]) -> dict[str, Reach]:
        """For each skill, by name, what `prompt` makes of it."""
        self._divide()
        can_read = not READING.isdisjoint(tools)
        found: dict[str, Reach] = {}
        for skill in self._project.resources.skills:
            if can_read and skill.name in self._listed:
                found[skill.name] = "listed"
            elif can_read and skill.for_model and SEARCH_TOOL in tools:
                found[skill.name] = "by search"
            else:
                found[skill.name] = "not listed"
        return found

    def _divide(self) -> None:
        skills = self._project.resources.skills
        model = self._model()
        window = model.context_window if model else _UNKNOWN_WINDOW
        room = int(self._settings.current.skills_window_share * window)
        if self._divided and self._divided[0] is skills and self._divided[1] == room:
            return
        self._divided = skills, room
        offered = [skill for skill in skills if skill.for_model]
        fitting = offered
        self._text = list_for_model(offered)
        if text_tokens(self._text) > room:
            fitting = _that_fit(offered, room - _SEARCH_TOKENS)
            self._text = list_for_model(fitting)
        self._listed = {skill.name: skill for skill in fitting}
        self._unlisted = len(offered) - len(fitting)
        self._tools = [_search_tool(offered)] if self._unlisted else []


def _that_fit(skills: Sequence[Skill], tokens: int) -> list[Skill]:
    """Nothing in the conversation changes the choice, which would cost the provider's cache."""
    room = tokens * CHARS_PER_TOKEN
    fitting = []
    for skill in sorted(skills, key=_precedence):
        if (size := len(listed_row(skill)) + 1) <= room:
            fitting.append(skill)
            room -= size
    return fitting


def _precedence(skill: Skill) -> tuple[int, bool]:
    """The command line's first, then the project's, then the user's. In each, packages last."""
    scopes = ("temporary", "project", "user")
    return scopes.index(skill.source.scope), skill.source.origin == "package"


def _search_tool(skills: Sequence[Skill]) -> Tool:
    async def skill_search(query: Annotated[str, "Keywords, or a skill's name"]) -> str:
        """Find installed skills, also those that are not listed."""
        from omk.system.ranking import best_matches

        found = best_matches(query, skills, lambda skill: (skill.name, skill.description))
        if not found:
            return "No skill has any of these words. Try others."
        rows = [listed_row(skill) for skill in found[:_MAX_DESCRIBED]]
        if others := found[_MAX_DESCRIBED:]:
            rows.append(f"Also matching: {listed((x.name for x in others), _MAX_NAMED)}")
        return "\n".join(rows)

    return tool(skill_search, effects=lambda *_: Effects())
