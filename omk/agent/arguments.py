"""Checks a call's arguments, and says what a tool takes."""

import copy
from typing import Any

from omk.agent.tool import Arguments, InvalidArguments, Tool


def check_arguments(tool: Tool, arguments: Arguments) -> Arguments:
    """A copy to run with. Raises InvalidArguments, or whatever the tool's own check raises."""
    arguments = copy.deepcopy(arguments)
    if tool.prepare:
        return tool.prepare(arguments)
    import jsonschema

    validator = jsonschema.validators.validator_for(tool.parameters)(tool.parameters)
    problems = [
        f"{'.'.join(map(str, error.absolute_path)) or 'arguments'}: {error.message}"
        for error in validator.iter_errors(arguments)
    ]
    if problems:
        raise InvalidArguments("\n".join(problems))
    return arguments


def accepts(tool: Tool, arguments: Arguments) -> bool:
    try:
        check_arguments(tool, arguments)
    except Exception:
        return False
    return True


def signature(tool: Tool) -> str:
    """`read takes {path: string, offset?: integer}`."""
    return f"{tool.name} takes {_shape({'type': 'object'} | tool.parameters)}"


def _shape(schema: Any) -> str:
    match schema:
        case {"enum": list(values)}:
            return " | ".join(map(str, values))
        case {"type": "array", "items": items}:
            return f"[{_shape(items)}]"
        case {"type": "object", "properties": dict(fields)}:
            required = schema.get("required") or ()
            marked = {key: key if key in required else f"{key}?" for key in fields}
            return "{" + ", ".join(f"{marked[k]}: {_shape(v)}" for k, v in fields.items()) + "}"
        case {"type": str(kind)}:
            return kind
    return "any"
