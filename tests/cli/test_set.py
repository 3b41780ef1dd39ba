"""`--set KEY=VALUE`."""

import pytest

from omk.api.ui import UI
from omk.cli.command_line import CommandLine
from omk.errors import OmkError


async def opened(*settings):
    words = [word for setting in settings for word in ("--set", setting)]
    return await CommandLine(["-p", "--no-session", *words, "hi"]).open(UI(), "print")


async def test_a_value_is_json_or_else_text(project, configured):
    session = await opened("compaction.enabled=false", "shellCommandPrefix=a=b", "checks=true x")
    await session.close()

    assert session.settings.current.compaction.enabled is False
    assert session.settings.current.shell_command_prefix == "a=b"
    assert session.settings.section("checks", str) == "true x"


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ("theme", "takes KEY=VALUE"),
        ("nope=1", 'nothing reads "nope"'),
        ("compaction.enabeld=false", 'Did you mean "compaction.enabled"'),
        ("compaction.enabled=maybe", "must be true or false"),
    ],
)
async def test_a_setting_that_would_have_no_effect_is_refused(project, configured, setting, error):
    with pytest.raises(OmkError, match=error):
        await opened(setting)
