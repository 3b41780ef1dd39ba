"""What the models are told, which is kept in the prompts folder."""

from omk.api import prompts_beside

wording = prompts_beside(__file__)
