"""The queries of one deployment, which `bench scale` pays for a thousand times."""

from django.db import connection
from django.test.utils import CaptureQueriesContext


def queries(work):
    with CaptureQueriesContext(connection) as captured:
        work()
    return len(captured)


def test_a_batch_searches_for_nodes_and_addresses_once(cloud):
    for _ in range(9):
        cloud.fleet.add()

    def batch(count):
        body = {"name": f"of-{count}", "image": "debian", "count": count}
        return queries(lambda: cloud.api.post("/instance-batches", body, expect=201))

    _, small, large = batch(1), batch(2), batch(6)

    assert (large - small) / 4 <= 22


def test_a_vmms_calls_take_few_queries(cloud):
    cloud.fleet.add()
    cloud.create()
    server = cloud.booted()

    assert queries(server.ask) <= 23
    assert queries(lambda: server.report("streaming")) <= 11
