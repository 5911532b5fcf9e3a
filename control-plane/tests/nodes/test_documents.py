"""The control plane reads the samples that the VMM's own tests write."""

import json
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from falsework_control.nodes import documents

SAMPLES = Path(__file__).parents[3] / "agent/vmm-image/orders/samples"


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("inventory", documents.Inventory),
        ("petition-identity", documents.Petition),
        ("petition-evidence", documents.Petition),
        ("report-progress", documents.Report),
        ("report-profile", documents.Report),
        ("report-conversion", documents.Report),
        ("report-encrypted", documents.Report),
        ("report-erasing", documents.Report),
        ("report-erased", documents.Report),
        ("report-failed", documents.Report),
    ],
)
def test_every_field_that_the_vmm_sends_is_kept(name, model):
    sample = json.loads((SAMPLES / f"{name}.json").read_text())
    assert sample.pop("version") == documents.VERSION
    assert TypeAdapter(model).validate_python(sample).model_dump(mode="json") == sample
