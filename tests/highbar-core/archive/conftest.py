import json

import jsonschema
import pytest

from highbar.archive import build_recording_envelope
from support.processes import ROOT


@pytest.fixture(scope="session")
def build():
    """`build_recording_envelope`, with each envelope checked against the docs' schema."""
    schema = json.loads((ROOT / "docs/envelope.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    validator.check_schema(schema)

    def checked(source, **facts):
        envelope = build_recording_envelope(source, **{"complete": True, **facts})
        validator.validate(envelope)
        assert not validator.is_valid({**envelope, "run": {**envelope["run"], "tenant": None}})
        return envelope

    return checked
