import pytest

MB = 10**6


def set_terms(vms, name, interface="net0", expect=200, **terms):
    body = {f"{key}_bytes_per_second": rate for key, rate in terms.items()}
    return vms.api.patch(f"/instances/{name}/interfaces/{interface}", body, expect=expect).json()


def test_a_guarantee_that_the_host_cannot_keep_is_refused(vms, operator):
    host = vms.add_host(network_bytes_per_second=10 * MB)
    vm, _ = vms.running("a"), vms.running("b")
    set_terms(vms, "a", guarantee=7 * MB, limit=9 * MB)
    host.sync()
    share = host.order("machines", vm)["ports"][0]["share"]
    assert (share["guarantee"], share["limit"], share["weight"]) == (7 * MB, 9 * MB, 100)

    assert "at most 3,000,000" in set_terms(vms, "b", expect=409, guarantee=4 * MB)["detail"]
    assert set_terms(vms, "b", "disk", expect=409, guarantee=1)["code"] == "cannot-guarantee"
    set_terms(vms, "a", expect=422, limit=MB)
    operator.patch("/hosts/host-1", {"network_bytes_per_second": None}, expect=409)
    vms.add_host(network_bytes_per_second=6 * MB)
    assert vms.act("move", "a", expect=409)["filters"][-1]["filter"] == "qos"
    assert set_terms(vms, "a", guarantee=6 * MB, limit=None)["limit_bytes_per_second"] is None
    vms.act("move", "a")
    set_terms(vms, "a", expect=409, guarantee=7 * MB)


@pytest.mark.parametrize(
    ("megabytes", "busy_ms", "breached"), [(50, 5000, False), (40, 5000, True), (10, 1000, False)]
)
def test_a_breach_is_a_busy_interface_that_got_too_little(vms, megabytes, busy_ms, breached):
    host = vms.add_host(disk_bytes_per_second=20 * MB)
    vms.running()
    disk = set_terms(vms, "web", "disk", guarantee=10 * MB)["id"]

    def meter(turns):
        counts = {"bytes": megabytes * MB, "busy_ms": busy_ms, "elapsed_ms": 5000}
        host.sync(meters=[{"interface": disk, **{k: int(n * turns) for k, n in counts.items()}}])

    # The disk server restarts before the last two.
    for turns in (7, 7.5, 8, 9, 1, 1.5):
        meter(turns)

    samples = vms.api.items("/instances/web/interfaces/disk/samples")
    assert [(one["bytes_per_second"], one["breached"]) for one in samples] == [
        (megabytes * MB // 5, breached)
    ] * 2
    events = [one["type"] for one in vms.api.items("/instances/web/timeline")]
    assert events.count("instance.qos-breached") == breached
