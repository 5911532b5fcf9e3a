import base64
import json
import uuid

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from falsework_lab.bench._fleet.rows import grow_to
from routes.catalog import CALLS

LISTS = [call for call in CALLS if call.method == "GET" and call.path.endswith("s")]


def test_no_list_makes_a_query_for_each_row(collection, operator):
    specimens = collection.add()

    def queries(call):
        with CaptureQueriesContext(connection) as captured:
            call.send(operator, specimens)
        return len(captured)

    few = {str(call): queries(call) for call in LISTS}
    collection.add()
    assert {str(call): queries(call) for call in LISTS} == few


def test_pages_of_one_add_up_to_the_whole_list(collection, operator):
    specimens = collection.add()
    for call in LISTS:
        reply = call.send(operator, specimens)
        if reply["Content-Type"].startswith("application/json") and "next_cursor" in reply.json():
            paged, cursor = [], ""
            while cursor is not None:
                page = call.send(operator, specimens, limit=1, cursor=cursor).json()
                paged, cursor = paged + page["items"], page["next_cursor"]
            assert paged == reply.json()["items"], call


def test_the_benchmarks_fleet_is_one_that_the_api_can_show(transactional_db, operator):
    grow_to(3)
    assert len(operator.items("/nodes")) == 3
    shown = operator.items("/instances")
    assert [bool(one["addresses"] and one["progress"]) for one in shown] == [True] * 3


@pytest.mark.parametrize("value", ["web", "2026-01-01 00:00:00+00:00", ""])
def test_the_cursor_of_another_list_is_no_server_error(operator, value):
    cursor = base64.urlsafe_b64encode(json.dumps([1, value, str(uuid.uuid4())]).encode()).decode()
    assert operator.get("/addresses", cursor=cursor).status_code == (422 if value else 200)
