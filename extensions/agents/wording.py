"""What the agents are told, which is kept in the prompts folder."""

from pathlib import Path


def wording(name: str, **values: object) -> str:
    text = Path(__file__).with_name("prompts").joinpath(f"{name}.md").read_text("utf-8")
    return text.strip().format(**values)
