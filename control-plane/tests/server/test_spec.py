from pathlib import Path

from falsework_control.server import spec

COMMITTED = Path(__file__).parents[3] / "api-spec/openapi.json"


def test_the_committed_spec_is_current():
    current = COMMITTED.read_text() == spec.text()
    assert current, "Run: .venv/bin/falsework-manage openapi > api-spec/openapi.json"
