import json
from collections import Counter
from enum import Enum
from pathlib import Path
from typing import get_args

import schemathesis
from pydantic import BaseModel

from falsework_control.server import spec
from falsework_control.server.manners import ROUTES

COMMITTED = Path(__file__).parents[3] / "api-spec/openapi.json"


def test_the_committed_spec_is_current():
    current = COMMITTED.read_text() == spec.text()
    assert current, "Run: .venv/bin/falsework-manage openapi > api-spec/openapi.json"


def classes_in(annotation, found):
    named = isinstance(annotation, type) and issubclass(annotation, BaseModel | Enum)
    if named and annotation not in found:
        found.add(annotation)
        for field in getattr(annotation, "model_fields", {}).values():
            classes_in(field.annotation, found)
    for argument in get_args(annotation):
        classes_in(argument, found)


def test_no_two_schemas_share_a_name():
    """The spec would keep one of them, and say nothing."""
    found = set()
    for route in ROUTES.values():
        for model in (*route.operation.models, *route.operation.response_models.values()):
            classes_in(model, found)
    ours = [one for one in found if one.__module__.startswith("falsework_control.")]
    names = Counter(one.__name__ for one in ours if not one.__name__.startswith("Paged"))
    assert [one for one in ours if names[one.__name__] > 1] == []


def test_no_two_operations_share_an_id():
    names = Counter(route.name for route in ROUTES.values())
    assert [name for name, count in names.items() if count > 1] == []


def test_the_spec_is_valid_and_is_served(stranger):
    served = stranger.get("/openapi.json", expect=200).json()
    assert served == json.loads(spec.text())
    schemathesis.openapi.from_dict(served).validate()
