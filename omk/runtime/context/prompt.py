"""The system prompt. It changes only when its inputs do, so that providers can cache it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from omk.runtime.context import environment
from omk.runtime.context.skill_list import Reach, SkillList
from omk.runtime.conversation import Conversation
from omk.runtime.extensions.toolbox import Toolbox
from omk.runtime.project import Project
from omk.system.files import prompts_beside

prompt_text = prompts_beside(__file__)


class SystemPrompt(NamedTuple):
    """The system prompt in the parts that the Context panel counts."""

    base: str
    context_files: str
    skills: str
    place: str

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, self))


class PromptBuilder:
    """The source of one session's system prompt."""

    def __init__(
        self,
        project: Project,
        toolbox: Toolbox,
        skill_list: SkillList,
        conversation: Conversation,
        top_conversation: Conversation,
        cwd: Path,
        can_ask: Callable[[], bool],
    ) -> None:
        self._project = project
        self._toolbox = toolbox
        self._skill_list = skill_list
        self._conversation = conversation
        self._top_conversation = top_conversation
        self._cwd = cwd
        self._can_ask = can_ask
        self.instructions = ""
        """A sub-agent's own, which follow the common text."""

    def build(self) -> SystemPrompt:
        resources, tools = self._project.resources, self._toolbox.listed()
        caution = prompt_text("attended" if self._can_ask() else "unattended")
        base = [
            resources.system_prompt or prompt_text("system", caution=caution),
            "\n".join(dict.fromkeys(tool.guidelines for tool in tools if tool.guidelines)),
            resources.append_system_prompt,
            self.instructions,
        ]
        # The day on which the session began: today's date would break the cache at midnight.
        day = self._conversation.tree.header.timestamp[:10]
        place = f"Session started: {day}\nWorking directory: {self._cwd}\n{self._environment()}"
        return SystemPrompt(
            "\n\n".join(filter(None, base)),
            "\n\n".join(instructions_block(x.path, x.text) for x in resources.context_files),
            self._skill_list.prompt({tool.name for tool in tools}),
            place.rstrip(),
        )

    def skill_reach(self) -> dict[str, Reach]:
        """For each skill, by name, how the model can learn of it."""
        return self._skill_list.reach({tool.name for tool in self._toolbox.listed()})

    async def note_environment(self) -> None:
        """Describe the machine and the folder, once, to a model that has tools to use there."""
        if self._toolbox.active() and not self._environment():
            await environment.store_note(self._conversation.tree, self._cwd)

    def _environment(self) -> str:
        """A sub-agent in the same folder shares the top session's note."""
        own = environment.stored_note(self._conversation.tree, self._cwd)
        return own or environment.stored_note(self._top_conversation.tree, self._cwd)


def instructions_block(path: Path, text: str) -> str:
    return f'<instructions from="{path}">\n{text.strip()}\n</instructions>'
