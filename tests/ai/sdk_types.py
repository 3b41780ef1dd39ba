"""Checks a request's body against the types of the API's official SDK. No field may be unknown."""

import types
from collections.abc import Iterable
from functools import cache
from typing import Literal, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

from tests.support.request import ANTHROPIC, COMPLETIONS, GEMINI, RESPONSES


def complaints(api, body):
    if api == GEMINI:
        return _google(body)
    return list(_check(body, _root(api), "body"))


def _root(api):
    from anthropic.types.beta import message_create_params
    from openai.types.chat import completion_create_params
    from openai.types.responses import response_create_params

    return {
        ANTHROPIC: message_create_params.MessageCreateParamsStreaming,
        COMPLETIONS: completion_create_params.CompletionCreateParamsStreaming,
        RESPONSES: response_create_params.ResponseCreateParamsStreaming,
    }[api]


def _google(body):
    """Its models forbid unknown fields themselves, but only warn of an unknown enum value."""
    import json
    import warnings

    import pydantic
    from google.genai import types as google

    fields = {
        "contents": list[google.Content],
        "systemInstruction": google.Content,
        "tools": list[google.Tool],
        "generationConfig": google.GenerationConfig,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        try:
            for name, value in body.items():
                _adapter(fields[name]).validate_json(json.dumps(value))
        except (KeyError, UserWarning, pydantic.ValidationError) as error:
            return [repr(error)]
    return []


@cache
def _adapter(kind):
    import pydantic

    return pydantic.TypeAdapter(kind)


@cache
def _fields(kind):
    hints = get_type_hints(kind, include_extras=True)
    return get_type_hints(kind), {name for name, x in hints.items() if get_origin(x) is Required}


def _check(value, kind, path):
    """The SDKs' parameters are TypedDicts, which nothing checks when the program runs."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        yield from min((list(_check(value, option, path)) for option in arguments), key=_distance)
    elif origin is Literal:
        if value not in arguments:
            yield f"{path} is not one of {arguments}"
    elif is_typeddict(kind) and isinstance(value, dict):
        fields, required = _fields(kind)
        yield from (f"{path}.{name} is missing" for name in required - value.keys())
        for name, inner in value.items():
            if name in fields:
                yield from _check(inner, fields[name], f"{path}.{name}")
            else:
                yield f"{path}.{name} is unknown"
    elif origin is dict and isinstance(value, dict):
        for name, inner in value.items():
            yield from _check(inner, arguments[1], f"{path}.{name}")
    elif origin not in (None, dict) and issubclass(origin, Iterable) and isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _check(inner, arguments[0], f"{path}[{index}]")
    elif origin or is_typeddict(kind) or not isinstance(value, kind):
        yield f"{path} is not a {kind}"


def _distance(problems):
    """Of a union's members, complain about the one that the value was meant to be."""
    return sum(" is not " in problem for problem in problems), len(problems)
