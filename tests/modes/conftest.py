import json
from functools import cache

import jsonschema
import pytest

from tests.support.setup import ROOT


@cache
def validator(side):
    schema = json.loads((ROOT / "docs" / "protocol.schema.json").read_text())
    return jsonschema.Draft202012Validator({"$ref": f"#/$defs/{side}", "$defs": schema["$defs"]})


@pytest.fixture
def conforms():
    def check(records, side="Output"):
        assert records
        for record in records:
            assert validator(side).is_valid(record), record

    return check


@pytest.fixture
def rpc(configured, start_omk, conforms):
    """Starts omk in RPC mode. All its output, and each command it took, must fit the schema."""
    started = []

    def start(*args):
        omk = start_omk("--mode", "rpc", *args)
        call = omk.call

        def checked(kind, /, **parameters):
            response = call(kind, **parameters)
            if response["success"]:
                conforms([{"type": kind, **parameters}], "Input")
            return response

        def data(kind, /, **parameters):
            response = checked(kind, **parameters)
            assert response["success"], response
            return response.get("data")

        def ask(message):
            data("prompt", message=message)
            omk.expect("agent_settled")

        omk.call, omk.data, omk.ask = checked, data, ask
        started.append(omk)
        return omk

    yield start
    for omk in started:
        conforms(omk.records)
